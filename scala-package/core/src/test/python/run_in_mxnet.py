"""Runs a checkpoint in MXNet, and saves its outputs and a copy of another params file.

Usage: python run_in_mxnet.py FOLDER
"""

import sys

import mxnet as mx


def main(folder: str) -> None:
    symbol, weights, states = mx.model.load_checkpoint(f"{folder}/model", 0)
    inputs = mx.nd.load(f"{folder}/inputs.params")
    shapes = {name: array.shape for name, array in inputs.items()}
    executor = symbol.simple_bind(mx.cpu(), grad_req="null", **shapes)
    executor.copy_params_from(weights, states)
    mx.nd.save(f"{folder}/outputs.params", executor.forward(is_train=False, **inputs))

    arrays = mx.nd.load(f"{folder}/arrays.params")
    dense = {name: array.tostype("default").astype("float32") for name, array in arrays.items()}
    mx.nd.save(f"{folder}/dense.params", dense)


if __name__ == "__main__":
    main(sys.argv[1])
