"""Writes the files of ArrayFilesSuite with NumPy, PyTorch and safetensors.

Usage: python make_array_files.py ../resources/array-files
"""

import io
import sys
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import save_file

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]


def extremes() -> dict[str, NDArray[Any]]:
    arrays = {name: np.array([[np.iinfo(name).min, 1, np.iinfo(name).max]], name) for name in INTEGERS}
    arrays |= {name: np.array([[-1.5, 1, 256]], name) for name in ["float16", "float32", "float64"]}
    return arrays | {"bool": np.array([[False, True, True]])}


def layouts() -> dict[str, NDArray[Any]]:
    counting = np.arange(24).reshape(2, 3, 4)
    arrays = {f"big-endian {code}": counting.astype(f">{code}") for code in ["i2", "f2", "f4", "u8"]}
    arrays |= {f"fortran {code}": np.asfortranarray(counting.astype(code)) for code in ["u1", "<f4", ">f8"]}
    return arrays | {"größe/😀": counting, "scalar": np.array(7, "f4"), "empty": np.zeros((0, 3), "int16")}


def npy(array: NDArray[Any], version: tuple[int, int] = (1, 0)) -> bytes:
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def main(folder: Path) -> None:
    np.savez(folder / "extremes.npz", **extremes())
    np.savez_compressed(folder / "layouts.npz", **layouts())

    tensors = {name: torch.from_numpy(array) for name, array in extremes().items()}
    tensors["bfloat16"] = tensors["float32"].bfloat16()
    save_file(tensors, folder / "extremes.safetensors", {"format": "pt"})
    save_file({"scalar": torch.tensor(7, dtype=torch.bfloat16)}, folder / "scalar.safetensors")

    vector = np.arange(3, dtype="float32")
    with zipfile.ZipFile(folder / "npy-files.zip", "w", zipfile.ZIP_DEFLATED) as files:
        files.writestr("vector.npy", npy(vector))
        files.writestr("version2.npy", npy(vector, (2, 0)))
        files.writestr("version3.npy", npy(vector, (3, 0)))
        files.writestr("appended.npy", npy(vector) + npy(vector + 3))
        files.writestr("pickled.npy", npy(np.array([{}])))
        files.writestr("text.npy", npy(np.array(["cat"])))
        files.writestr("complex.npy", npy(np.array([1j])))
        files.writestr("records.npy", npy(np.zeros(2, [("x", "f4"), ("y", "i2")])))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
