"""Writes resources/iterator-files: small data sets, and MXNet 1.9.1's batches of them."""

import os
import struct
from pathlib import Path
from typing import Any

import mxnet as mx
import numpy as np

PHOTOS = "ImageRecordIter path_imgrec=photos.rec batch_size=3 preprocess_threads=1 data_shape=(3,5,6)"

# Each is an iterator and its parameters.
CASES = [
    "MNISTIter image=images.idx3 label=labels.idx1 batch_size=2 shuffle=0",
    "MNISTIter image=images.idx3 label=labels.idx1 batch_size=1 shuffle=0 flat=1 num_parts=2 part_index=1",
    "CSVIter data_csv=rows.csv data_shape=(2,1) batch_size=2",
    "CSVIter data_csv=rows.csv data_shape=(2,) label_csv=rows.csv label_shape=(2,) batch_size=3",
    PHOTOS,
    f"{PHOTOS} mirror=1 mean_r=100 mean_g=50 mean_b=20 std_r=2 std_g=3 std_b=4 scale=0.5",
    f"{PHOTOS} resize=7 path_imgidx=photos.idx",
    f"{PHOTOS} resize=4 inter_method=9",
    f"{PHOTOS} resize=5 pad=2 fill_value=7 min_crop_size=8 max_crop_size=8",
    f"{PHOTOS} rotate=30",
    f"{PHOTOS} rotate=70 inter_method=2 min_random_scale=0.75 max_random_scale=0.75 fill_value=0",
    f"{PHOTOS} min_aspect_ratio=1.5 max_aspect_ratio=1.5 inter_method=4",
    f"{PHOTOS} data_shape=(1,5,6) path_imglist=photos.lst label_width=2",
    f"{PHOTOS} mean_img=mean.params",
]


def write_data() -> None:
    random = np.random.default_rng(0)
    Path("images.idx3").write_bytes(struct.pack(">4i", 0x803, 5, 2, 3) + random.bytes(30))
    Path("labels.idx1").write_bytes(struct.pack(">2i", 0x801, 5) + bytes([3, 1, 4, 1, 5]))
    Path("rows.csv").write_text("1,2.5\n-3,4e2\n5,6\n7,8\n9,10\n")
    Path("photos.lst").write_text("".join(f"{key}\t{key / 2}\t{-key}\t{key}.png\n" for key in range(10, 13)))
    mx.nd.save("mean.params", {"mean_img": mx.nd.array(random.integers(0, 99, (3, 5, 6)))})
    records = mx.recordio.MXIndexedRecordIO("photos.idx", "photos.rec", "w")
    for key, size in zip(range(10, 13), [(9, 12), (13, 10), (11, 11)]):
        pixels = random.integers(0, 256, (*size, 3), np.uint8)
        records.write_idx(
            key, mx.recordio.pack_img(mx.recordio.IRHeader(0, key % 4, key, 0), pixels, 9, ".png")
        )
    records.close()
    magic = struct.pack("<I", 0xCED7230A)
    parts = mx.recordio.MXRecordIO("parts.rec", "w")
    for record in [b"", magic, b"abcd" + magic + magic + b"e", "\u00e9".encode()]:
        parts.write(record)
    parts.close()


def two_passes(case: str) -> dict[str, Any]:
    name, *settings = case.split()
    batches = getattr(mx.io, name)(**dict(setting.split("=") for setting in settings))
    data, labels, pads = [], [], []
    for _ in range(2):
        for batch in batches:
            data.append(batch.data[0].copy())
            labels.append(batch.label[0].copy())
            pads.append(batch.pad)
        batches.reset()
    if name == "ImageRecordIter":
        data, labels, pads = data[:1], labels[:1], pads[:1]
    return {
        f"data {case}": mx.nd.stack(*data),
        f"label {case}": mx.nd.stack(*labels),
        f"pad {case}": mx.nd.array(pads),
    }


if __name__ == "__main__":
    folder = Path(__file__).parent.parent / "resources/iterator-files"
    folder.mkdir(exist_ok=True)
    os.chdir(folder)
    write_data()
    mx.nd.save("batches.params", {key: array for case in CASES for key, array in two_passes(case).items()})
