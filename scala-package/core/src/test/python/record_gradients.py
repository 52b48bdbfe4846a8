"""Records a checkpoint's gradients in MXNet 1.9.1, and perhaps what ten steps of SGD and of Adam change.

Usage: python record_gradients.py CASE_FOLDER OUTPUT [--steps] [--sample N] [--dtype float64]

Each record is an array's root mean square and then its elements: all, or N that are evenly spaced. The files
in resources/gradients were made with --sample 12 and --steps; that of mtcnn_det3 with --dtype float64
in place of --steps.
"""

from __future__ import annotations

import argparse
import json
import os
import re
from pathlib import Path

import numpy

# MXNet's own kernels are the reference.
os.environ.update(MXNET_MKLDNN_ENABLED="0", MXNET_USE_MKLDNN_RNN="0", MXNET_STORAGE_FALLBACK_LOG_VERBOSE="0")

import mxnet as mx  # noqa: E402

STEPS = 10


def wave(shape: tuple[int, ...]) -> mx.nd.NDArray:
    return mx.nd.array(numpy.sin(numpy.arange(numpy.prod(shape)) + 1).reshape(shape))


class Trial:
    """A checkpoint that is bound for training, with Dropout off."""

    def __init__(self, folder: Path, dtype: str) -> None:
        text = re.sub(r'"p":\s*"[^"]*"', '"p": "0"', (folder / "model-symbol.json").read_text())
        # A variable that states its dtype would refuse another.
        symbol = mx.sym.load_json(text.replace('"__dtype__"', '"__stored_dtype__"'))
        stored = mx.nd.load(str(folder / "model-0000.params"))
        self.weights = sorted(key[4:] for key in stored if key.startswith("arg:"))
        given = {key[4:]: array for key, array in stored.items()}
        requests = dict.fromkeys(self.weights, "write")
        for name, array in mx.nd.load(str(folder / "inputs.params")).items():
            given[name] = array
            # Indices have no gradient. Ripples keep rounding from deciding a pooling's ties in flat areas.
            if array.ndim == 4:
                requests[name] = "write"
                given[name] = array + wave(array.shape) / 128
        shapes = {name: given[name].shape for name in symbol.list_arguments() if name in given}
        self.executor = symbol.simple_bind(mx.cpu(), requests, dict.fromkeys(shapes, dtype), **shapes)
        for name, array in {**self.executor.arg_dict, **self.executor.aux_dict}.items():
            # What is not given is a label.
            array[:] = given.get(name, (numpy.arange(array.size) % 2).reshape(array.shape)).astype(dtype)
        nodes = json.loads(symbol.tojson())["nodes"]
        rectifiers = [node for node in nodes if node.get("attrs", {}).get("act_type") == "prelu"]
        self.slopes = [nodes[node["inputs"][1][0]]["name"] for node in rectifiers if node["op"] != "null"]

    def gradients(self) -> dict[str, mx.nd.NDArray]:
        outputs = self.executor.forward(is_train=True)
        self.executor.backward([wave(output.shape).astype(output.dtype) for output in outputs])
        # BatchNorm changes its states in backward, without telling the scheduler.
        mx.nd.waitall()
        gradients = {name: array for name, array in self.executor.grad_dict.items() if array is not None}
        # Inside a graph, PReLU overwrites the gradient that arrives before it sums that of its slopes, which
        # so comes out times the slope. Finite differences of MXNet's own forward pass show it.
        return {**gradients, **{name: gradients[name] / self.executor.arg_dict[name] for name in self.slopes}}

    def changes(self, optimizer: mx.optimizer.Optimizer) -> dict[str, mx.nd.NDArray]:
        arrays = {**{name: self.executor.arg_dict[name] for name in self.weights}, **self.executor.aux_dict}
        before = {name: array.copy() for name, array in arrays.items()}
        update = mx.optimizer.get_updater(optimizer)
        for _ in range(STEPS):
            gradients = self.gradients()
            for index, name in enumerate(self.weights):
                update(index, gradients[name], arrays[name])
        return {name: array - before[name] for name, array in arrays.items()}


def record(array: mx.nd.NDArray, sample: int | None) -> mx.nd.NDArray:
    values = array.asnumpy().ravel()
    count = min(sample or values.size, values.size)
    taken = values[numpy.arange(count) * values.size // count]
    size = numpy.sqrt(numpy.mean(numpy.square(values, dtype="float64")))
    return mx.nd.array(numpy.append(size, taken), dtype=values.dtype)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("output")
    parser.add_argument("--steps", action="store_true")
    parser.add_argument("--sample", type=int)
    parser.add_argument("--dtype", default="float32")
    arguments = parser.parse_args()

    case = (arguments.folder, arguments.dtype)
    results = {"gradient": Trial(*case).gradients()}
    if arguments.steps:
        results["sgd"] = Trial(*case).changes(mx.optimizer.SGD(0.9, learning_rate=1e-4, wd=1e-4))
        results["adam"] = Trial(*case).changes(mx.optimizer.Adam(1e-4, wd=1e-4))
    records = {
        f"{kind}:{name}": record(array, arguments.sample)
        for kind, arrays in results.items()
        for name, array in arrays.items()
    }
    mx.nd.save(arguments.output, records)


if __name__ == "__main__":
    main()
