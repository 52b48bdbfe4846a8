"""A case folder: a checkpoint with the prefix `model`, `inputs.params`, `expected.params` and `case.json`."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mxnet as mx
import numpy as np

# What the peers' libraries return; they ship no type information.
Tensor = Any


def load_list(path: Path) -> list[Tensor]:
    arrays = mx.nd.load(str(path))
    return [array.asnumpy() for array in (arrays.values() if isinstance(arrays, dict) else arrays)]


@dataclass
class Case:
    folder: Path

    @property
    def prefix(self) -> str:
        return str(self.folder / "model")

    @property
    def rules(self) -> dict[str, Any]:
        return dict(json.loads((self.folder / "case.json").read_text()))

    @property
    def is_detector(self) -> bool:
        return bool(self.rules["compare"] == "detections")

    def inputs(self) -> dict[str, Tensor]:
        return {
            name: array.asnumpy() for name, array in mx.nd.load(str(self.folder / "inputs.params")).items()
        }

    def accepts(self, outputs: list[Tensor]) -> bool:
        """Whether the outputs are within the case's tolerance of those that MXNet recorded."""
        expected, rules = load_list(self.folder / "expected.params"), self.rules
        if [output.shape for output in outputs] != [output.shape for output in expected]:
            return False
        if not self.is_detector:
            return all(np.allclose(*pair, rules["rtol"], rules["atol"]) for pair in zip(outputs, expected))
        got, want = kept_rows(outputs), kept_rows(expected)
        return bool(
            np.array_equal(got[:, 0], want[:, 0])
            and np.allclose(got[:, 1], want[:, 1], rules["rtol"], rules["atol"])
            and np.allclose(got[:, 2:], want[:, 2:], 0, rules["box_atol"])
        )


def kept_rows(outputs: list[Tensor]) -> Tensor:
    rows = np.concatenate([np.atleast_3d(output) for output in outputs], axis=-1).reshape(-1, 6)
    return rows[rows[:, 0] >= 0]
