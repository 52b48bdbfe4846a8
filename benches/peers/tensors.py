"""Named arrays as a JVM reads them with no library: `index.tsv` lists them, and `N.bin` holds the Nth."""

from pathlib import Path
from typing import Any

import numpy as np

# What the peers' libraries return; they ship no type information.
Tensor = Any
Tensors = dict[str, Tensor]


def save(folder: Path, tensors: Tensors) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number, tensor in enumerate(tensors.values()):
        tensor.tofile(folder / f"{number}.bin")
    lines = [f"{array.dtype}\t{' '.join(map(str, array.shape))}\t{name}\n" for name, array in tensors.items()]
    (folder / "index.tsv").write_text("".join(lines), "utf-8")


def load(folder: Path) -> Tensors:
    rows = [line.split("\t", 2) for line in (folder / "index.tsv").read_text("utf-8").splitlines()]
    return {
        name: np.fromfile(folder / f"{number}.bin", dtype).reshape([*map(int, shape.split())])
        for number, (dtype, shape, name) in enumerate(rows)
    }
