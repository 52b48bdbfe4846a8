"""A case is a folder with a model, its inputs, the outputs of a reference, and `case.json`.

An MXNet case has a checkpoint with the prefix `model`, `inputs.params` and `expected.params`. Its `case.json`
gives `compare` (`all` or `detections`), `rtol`, `atol`, and for detections `box_atol`.

An ONNX case has `model.onnx`, `inputs.safetensors` and `expected.safetensors`. Its `case.json` gives
`compare` (`elements`, `rms` or `rows`) and `tolerance`.
"""

import json
import math
import mmap
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file
from tensors import Tensor, Tensors

# bfloat16 keeps eight bits of each factor, and a deep network gathers a few hundredths of error.
BFLOAT16_RMS = 0.05


@dataclass
class Case:
    folder: Path

    @property
    def is_onnx(self) -> bool:
        return not (self.folder / "model-symbol.json").exists()

    @property
    def model(self) -> Path:
        return self.folder / ("model.onnx" if self.is_onnx else "model")

    @cached_property
    def rules(self) -> dict[str, Any]:
        return dict(json.loads((self.folder / "case.json").read_text()))

    @property
    def picks_rows(self) -> bool:
        return self.rules["compare"] in ("detections", "rows")

    @cached_property
    def is_quantised(self) -> bool:
        return self.mentions(b"QuantizeLinear")

    def mentions(self, text: bytes) -> bool:
        if not self.is_onnx:
            return False
        with self.model.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return content.find(text) >= 0

    @cached_property
    def inputs(self) -> Tensors:
        return self.arrays("inputs")

    @cached_property
    def expected(self) -> Tensors:
        return self.arrays("expected")

    def arrays(self, stem: str) -> Tensors:
        if self.is_onnx:
            return dict(load_file(self.folder / f"{stem}.safetensors"))
        import mxnet as mx

        arrays = mx.nd.load(str(self.folder / f"{stem}.params"))
        named = arrays.items() if isinstance(arrays, dict) else enumerate(arrays)
        return {str(name): array.asnumpy() for name, array in named}

    def paired(self, outputs: Tensors) -> tuple[list[Tensor], list[Tensor]]:
        """The outputs and the expected ones, in one order. Only ONNX's are matched by name."""
        got = [outputs[name] for name in self.expected] if self.is_onnx else list(outputs.values())
        return got, list(self.expected.values())

    def accepts(self, outputs: Tensors) -> bool:
        return self.agree(*self.paired(outputs))

    def accepts_repeated(self, outputs: Tensors, count: int) -> bool:
        """For a batch that holds the first sample `count` times."""
        got, want = self.paired(outputs)
        return all(len(output) == count for output in got) and all(
            self.agree([output[at : at + 1] for output in got], [output[:1] for output in want])
            for at in range(count)
        )

    def accepts_coarse(self, outputs: Tensors) -> bool:
        """For bfloat16: near the expected values, and with a classifier's top class unchanged."""
        return all(
            error("rms", got, want) <= BFLOAT16_RMS
            and (want.ndim != 2 or np.array_equal(got.argmax(1), want.argmax(1)))
            for got, want in zip(*self.paired(outputs))
        )

    def agree(self, got: list[Tensor], want: list[Tensor]) -> bool:
        rules, measure = self.rules, self.rules["compare"]
        if measure == "rows":
            return bool(rows_error(got, want) <= rules["tolerance"])
        if [output.shape for output in got] != [output.shape for output in want]:
            return False
        if measure == "all":
            return all(np.allclose(*pair, rules["rtol"], rules["atol"]) for pair in zip(got, want))
        if measure != "detections":
            return all(error(measure, *pair) <= rules["tolerance"] for pair in zip(got, want))
        found, wanted = kept_rows(got), kept_rows(want)
        return bool(
            np.array_equal(found[:, 0], wanted[:, 0])
            and np.allclose(found[:, 1], wanted[:, 1], rules["rtol"], rules["atol"])
            and np.allclose(found[:, 2:], wanted[:, 2:], 0, rules["box_atol"])
        )


def error(measure: str, got: Tensor, want: Tensor) -> float:
    """The difference over the expected values, by their root mean square or by their largest."""
    if got.shape != want.shape:
        return math.inf
    order = {"rms": 2, "elements": np.inf}[measure]
    got, want = got.astype(float).ravel(), want.astype(float).ravel()
    return float(np.linalg.norm(got - want, order) / max(np.linalg.norm(want, order), 1e-30))


def kept_rows(outputs: list[Tensor]) -> Tensor:
    rows = np.concatenate([np.atleast_3d(output) for output in outputs], axis=-1).reshape(-1, 6)
    return rows[rows[:, 0] >= 0]


def rows_error(got: list[Tensor], want: list[Tensor]) -> float:
    """How far a row lies from the nearest on the other side. Ties at a cut excuse one row in 50."""
    tables = [np.column_stack([part[0] if part.ndim == 3 else part for part in side]) for side in (got, want)]
    found, wanted = (table[table.any(axis=1)].astype(float) for table in tables)
    if not (len(found) and len(wanted)):
        return 0 if len(found) == len(wanted) else math.inf
    scale = np.maximum(np.abs(wanted).max(axis=0), 1e-12)
    gaps = np.array([np.abs((found - row) / scale).max(axis=1) for row in wanted])
    return float(np.max([np.sort(gaps.min(axis=axis))[-1 - len(wanted) // 50] for axis in (0, 1)]))


def same_objects(ours: Tensor, theirs: Tensor, threshold: float) -> bool:
    """For rows of class, score and corners from two decoders, whose pixels may differ by a level."""

    def has_partner(row: Tensor, others: Tensor) -> bool:
        return bool((np.abs(others - row) <= [0, 0.05, 0.01, 0.01, 0.01, 0.01]).all(axis=1).any())

    clear = [(row, b) for a, b in [(ours, theirs), (theirs, ours)] for row in a if row[1] > threshold + 0.05]
    return bool(clear) and all(has_partner(*pair) for pair in clear)
