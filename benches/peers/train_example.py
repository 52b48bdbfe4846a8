"""Scores a checkpoint of examples/Train.scala in MXNet 1.9.1, then trains its graph anew there.

Usage: train_example.py DATA_FOLDER PREFIX EPOCHS
"""

import gzip
import sys
from pathlib import Path

import mxnet as mx
import numpy as np


def images(folder: str, part: str) -> mx.io.NDArrayIter:
    def read(name: str, header: int) -> np.ndarray:
        return np.frombuffer(
            gzip.decompress(Path(folder, f"{part}-{name}-ubyte.gz").read_bytes())[header:], np.uint8
        )

    pixels, labels = read("images-idx3", 16).reshape(-1, 1, 28, 28), read("labels-idx1", 8)
    order = np.random.default_rng(0).permutation(len(labels))
    return mx.io.NDArrayIter(
        pixels[order] / np.float32(256), labels[order].astype(np.float32), batch_size=100
    )


def main(folder: str, prefix: str, epochs: int) -> None:
    test = images(folder, "t10k")
    ours = mx.mod.Module.load(prefix, epochs)
    ours.bind(test.provide_data, test.provide_label, for_training=False)
    print("remx's checkpoint in MXNet:", ours.score(test, "acc"))

    mx.random.seed(1)
    theirs = mx.mod.Module(ours.symbol)
    schedule = mx.lr_scheduler.FactorScheduler(600, 0.4)
    settings = {"learning_rate": 0.05, "momentum": 0.9, "wd": 1e-4, "lr_scheduler": schedule}
    theirs.fit(
        images(folder, "train"), initializer=mx.init.Xavier(), optimizer_params=settings, num_epoch=epochs
    )
    print("trained by MXNet:", theirs.score(test, "acc"))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
