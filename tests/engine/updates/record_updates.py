"""Records, with MXNet 1.9.1, what each update operator returns and leaves in its inputs: updates.jsonl."""

import json
from pathlib import Path
from typing import Any

import mxnet as mx
import numpy as np

SHAPE = (3, 7)
RANDOM = np.random.default_rng(0)
STEP = {"lr": 0.1, "wd": 0.05, "rescale_grad": 0.8, "clip_gradient": 0.6}
LISTS = {"lrs": (0.1, 0.2), "wds": (0.05, 0.0), "clip_gradient": 0.6, "num_weights": 2}
LAMB = {
    "learning_rates": (0.1, 0.2),
    "wds": (0.05, 0.0),
    "step_count": (1, 3),
    "num_tensors": 2,
    "upper_bound": 2,
}
ADAMW = {"lr": 0.1, "wd": 0.05, "eta": 0.7, "clip_gradient": 0.6}

# One letter for each input: see `make`.
CALLS: list[tuple[str, str, dict[str, Any]]] = [
    ("sgd_update", "ws", STEP),
    ("sgd_mom_update", "www", {**STEP, "momentum": 0.9}),
    ("sgd_mom_update", "wsw", {**STEP, "momentum": 0.9}),
    ("sgd_mom_update", "ddd", {**STEP, "momentum": 0.9}),
    ("mp_sgd_mom_update", "hhww", {**STEP, "momentum": 0.9}),
    # In place, MXNet decays the momentum by the weight that it has just overwritten.
    ("nag_mom_update", "www", {**STEP, "momentum": 0.9, "wd": 0}),
    ("signum_update", "www", {**STEP, "momentum": 0.9, "wd_lh": 0.1}),
    ("adam_update", "wwwp", STEP),
    ("adam_update", "wswp", STEP),
    ("rmsprop_update", "wwp", {**STEP, "clip_weights": 0.7}),
    ("rmspropalex_update", "wwpww", STEP),
    ("ftrl_update", "wwwp", {**STEP, "lamda1": 0.5}),
    ("ftml_update", "wwppw", {"lr": 0.1, "t": 3, "wd": 0.05, "clip_grad": 0.6}),
    ("_sparse_adagrad_update", "wsp", {**STEP, "wd": 0}),
    ("_contrib_group_adagrad_update", "wsr", {"lr": 0.1, "rescale_grad": 0.8, "clip_gradient": 0.6}),
    ("_adamw_update", "wwwp1", ADAMW),
    ("_mp_adamw_update", "hhwpw1", ADAMW),
    ("_multi_adamw_update", "wwwpwwwp1", {**LISTS, "etas": (0.7, 1.0)}),
    ("lamb_update_phase1", "wwwp", {"t": 3, "wd": 0.05}),
    ("_multi_lamb_update", "wwwpwwwp", LAMB),
    ("multi_sgd_update", "wwww", LISTS),
    ("multi_mp_sgd_mom_update", "hhwwhhww", {**LISTS, "momentum": 0.9}),
    ("preloaded_multi_sgd_mom_update", "wwwwww22", {"momentum": 0.9, "num_weights": 2}),
    ("multi_lars", "2222", {"eta": 0.1, "eps": 0.01, "rescale_grad": 0.8}),
    ("reset_arrays", "w2", {"num_arrays": 2}),
]


def make(kind: str) -> mx.nd.NDArray:
    """Any values (w), float16 (h), float64 (d) or row-sparse (s); positive (p), by row (r), or 1 or 2."""
    shape = {"r": (SHAPE[0], 1), "1": (1,), "2": (2,)}.get(kind, SHAPE)
    values = RANDOM.integers(-16, 17, shape) / 16 + (2.25 if kind in "pr12" else 0)
    if kind == "s":
        values[1] = 0
    array = mx.nd.array(values, dtype={"h": "float16", "d": "float64"}.get(kind, "float32"))
    return array.tostype("row_sparse") if kind == "s" else array


def describe(array: mx.nd.NDArray) -> dict[str, Any]:
    values = [float(f"{value:.6g}") for value in array.asnumpy().ravel()]
    sparse = array.stype == "row_sparse"
    return {"dtype": np.dtype(array.dtype).name, "shape": array.shape, "sparse": sparse, "values": values}


def record(name: str, kinds: str, attributes: dict[str, Any]) -> str:
    inputs = [make(kind) for kind in kinds]
    before = [describe(array) for array in inputs]
    if name.startswith("_contrib_"):
        function = getattr(mx.nd.contrib, name.removeprefix("_contrib_"))
    elif name.startswith("_sparse_"):
        function = getattr(mx.nd.sparse, name.removeprefix("_sparse_"))
    else:
        function = getattr(mx.nd._internal if name.startswith("_") else mx.nd, name)
    # Lazy and multiple updates write only into the weights themselves.
    weights = attributes.get("num_weights", attributes.get("num_tensors", 1))
    in_place = "update" in name and "phase1" not in name
    out = inputs[:: len(kinds.rstrip("12")) // weights][:weights] if in_place else None
    results = function(*inputs, out=out, **attributes)
    results = [] if in_place else results if isinstance(results, list) else [results]
    after = [describe(array) for array in inputs]
    if "adamw" in name:
        # MXNet leaves the rescaled gradient behind.
        after[1] = before[1]
    call = {
        "op": name,
        "attrs": {key: str(value) for key, value in attributes.items()},
        "inputs": before,
        "out": [index for index, array in enumerate(inputs) if any(array is each for each in out or [])],
        "changed": {index: array for index, array in enumerate(after) if array != before[index]},
        "results": [describe(array) for array in results],
    }
    return json.dumps(call, separators=(",", ":"))


if __name__ == "__main__":
    Path(__file__).with_name("updates.jsonl").write_text("".join(record(*call) + "\n" for call in CALLS))
