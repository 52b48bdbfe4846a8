"""Takes ten steps of SGD and of Adam from a checkpoint in MXNet 1.9.1, and saves the batches and results.

Usage: train_in_mxnet.py CHECKPOINT_FOLDER OUTPUT_FOLDER DTYPE
"""

import json
import sys
from pathlib import Path

import mxnet as mx
import numpy as np

STEPS, BATCH = 10, 8
OPTIMIZERS = {"sgd": {"learning_rate": 0.001, "momentum": 0.9, "wd": 1e-4}, "adam": {"learning_rate": 1e-4}}


def main(source: str, target: str, dtype: str) -> None:
    graph, weights, states = mx.model.load_checkpoint(f"{source}/model", 0)
    # Gluon states each variable's dtype.
    document = json.loads(graph.tojson())
    for node in document["nodes"]:
        node.get("attrs", {}).pop("__dtype__", None)
    graph = mx.sym.load_json(json.dumps(document))
    if "softmax_label" not in graph.list_arguments():
        graph = mx.sym.SoftmaxOutput(graph, name="softmax")
    weights, states = (
        {name: array.astype(dtype) for name, array in each.items()} for each in (weights, states)
    )
    mx.model.save_checkpoint(f"{target}/model", 0, graph, weights, states)

    shape = json.loads(Path(source, "case.json").read_text())["inputs"][0]["shape"][1:]
    random = np.random.default_rng(0)
    data = mx.nd.array(random.random((STEPS * BATCH, *shape)), dtype=dtype)
    labels = mx.nd.array(random.integers(0, 10, STEPS * BATCH), dtype=dtype)
    mx.nd.save(f"{target}/batches.params", [data, labels])
    for name, settings in OPTIMIZERS.items():
        module = mx.mod.Module(graph)
        batches = mx.io.NDArrayIter(data, labels, BATCH)
        module.fit(
            batches,
            optimizer=name,
            optimizer_params=settings,
            arg_params=weights,
            aux_params=states,
            num_epoch=1,
            # MXNet changes BatchNorm's states in the backward pass, and a read of them does not wait for it.
            batch_end_callback=lambda _: mx.nd.waitall(),
        )
        module.save_checkpoint(f"{target}/{name}", 1)


if __name__ == "__main__":
    main(*sys.argv[1:])
