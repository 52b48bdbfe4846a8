"""The transformer of tensors."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from remx.spark._params import param, sample_shape, whole
from remx.spark._stage import ModelParams, ModelTransformer

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class TensorParams(ModelParams, total=False):
    inputShape: Iterable[int] | None
    outputIndex: int | None


class TensorPrediction(ModelTransformer):
    """Runs a model with one input on a column of tensors.

    `features` holds ML vectors or arrays of numbers, flat or nested. The new column `prediction` holds one
    output of the model, as a flat `array<float>`.
    """

    inputShape = param("inputShape", "the shape of one sample", sample_shape)
    outputIndex = param("outputIndex", "which of the model's outputs is kept", whole(0))

    _jvm_name = "TensorPrediction"

    def __init__(self, **params: Unpack[TensorParams]) -> None:
        super().__init__()
        self._setDefault(inputCol="features", outputCol="prediction", outputIndex=0)
        self.setParams(**params)

    def setParams(self, **params: Unpack[TensorParams]) -> Self:
        """Sets the params that are given, and leaves the others."""
        return self._update(**params)

    def setInputShape(self, value: Iterable[int]) -> Self:
        return self._update(inputShape=value)

    def getInputShape(self) -> list[int]:
        return self.getOrDefault(self.inputShape)

    def setOutputIndex(self, value: int) -> Self:
        return self._update(outputIndex=value)

    def getOutputIndex(self) -> int:
        return self.getOrDefault(self.outputIndex)
