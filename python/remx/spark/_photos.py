"""The transformers of photos."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from remx.spark._params import (
    LONG_MAX,
    colour,
    flag,
    fraction,
    location,
    name,
    param,
    photo_shape,
    texts,
    whole,
)
from remx.spark._stage import ModelParams, ModelTransformer

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class PhotoParams(ModelParams, total=False):
    inputShape: Iterable[int] | None
    keepAspect: bool | None
    mean: Iterable[float] | None
    std: Iterable[float] | None
    bgr: bool | None
    maxPixels: int | None
    readThreads: int | None


class LabellingParams(PhotoParams, total=False):
    labels: Iterable[str] | None
    threshold: float | None
    topK: int | None


class DetectionParams(LabellingParams, total=False):
    detrFolder: str | os.PathLike[str] | None
    form: str | None


class ClassificationParams(LabellingParams, total=False):
    softmax: bool | None


class EmbeddingParams(PhotoParams, total=False):
    layer: str | None


class PhotoTransformer(ModelTransformer):
    """Reads `content`, which holds encoded photos, their paths, or Spark's image schema."""

    inputShape = param(
        "inputShape",
        "(channels, height, width) or (height, width, channels), with 1 or 3 channels",
        photo_shape,
    )
    keepAspect = param("keepAspect", "whether a photo is fitted inside the input, and not stretched", flag)
    mean = param("mean", "what is subtracted from red, green and blue", colour)
    std = param("std", "what red, green and blue are divided by", colour)
    bgr = param("bgr", "whether the model takes blue first", flag)
    maxPixels = param("maxPixels", "the most pixels that a photo may have", whole(1, LONG_MAX))
    readThreads = param("readThreads", "how many files a task reads at once", whole(1, 1024))

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(inputCol="content", keepAspect=False, bgr=False, readThreads=8)

    def setInputShape(self, value: Iterable[int]) -> Self:
        return self._update(inputShape=value)

    def getInputShape(self) -> list[int]:
        return self.getOrDefault(self.inputShape)

    def setKeepAspect(self, value: bool) -> Self:
        return self._update(keepAspect=value)

    def getKeepAspect(self) -> bool:
        return self.getOrDefault(self.keepAspect)

    def setMean(self, value: Iterable[float]) -> Self:
        return self._update(mean=value)

    def getMean(self) -> list[float]:
        return self.getOrDefault(self.mean)

    def setStd(self, value: Iterable[float]) -> Self:
        return self._update(std=value)

    def getStd(self) -> list[float]:
        return self.getOrDefault(self.std)

    def setBgr(self, value: bool) -> Self:
        return self._update(bgr=value)

    def getBgr(self) -> bool:
        return self.getOrDefault(self.bgr)

    def setMaxPixels(self, value: int) -> Self:
        return self._update(maxPixels=value)

    def getMaxPixels(self) -> int:
        return self.getOrDefault(self.maxPixels)

    def setReadThreads(self, value: int) -> Self:
        return self._update(readThreads=value)

    def getReadThreads(self) -> int:
        return self.getOrDefault(self.readThreads)


class LabellingTransformer(PhotoTransformer):
    """A transformer of photos whose answers have a label and a score."""

    labels = param("labels", "the name of each class", texts)
    threshold = param("threshold", "the least score that is kept", fraction)
    topK = param("topK", "how many of the best answers are kept", whole(1))

    def setLabels(self, value: Iterable[str]) -> Self:
        return self._update(labels=value)

    def getLabels(self) -> list[str]:
        return self.getOrDefault(self.labels)

    def setThreshold(self, value: float) -> Self:
        return self._update(threshold=value)

    def getThreshold(self) -> float:
        return self.getOrDefault(self.threshold)

    def setTopK(self, value: int) -> Self:
        return self._update(topK=value)

    def getTopK(self) -> int:
        return self.getOrDefault(self.topK)


class ObjectDetection(LabellingTransformer):
    """Finds the objects in a column of photos. The default model is DETR.

    The new column `detections` holds `array<struct<label, classId, score, xmin, ymin, xmax, ymax>>`: best
    first, with corners in fractions of the upright photo.
    """

    detrFolder = param("detrFolder", "a folder that holds DETR's files", location)
    form = param("form", "how the model's outputs are read", name)

    _jvm_name = "ObjectDetection"
    _location_params = (*LabellingTransformer._location_params, "detrFolder")

    def __init__(self, **params: Unpack[DetectionParams]) -> None:
        super().__init__()
        self._setDefault(outputCol="detections", threshold=0.5)
        self.setParams(**params)

    def setParams(self, **params: Unpack[DetectionParams]) -> Self:
        """Sets the params that are given, and leaves the others."""
        return self._update(**params)

    def setDetrFolder(self, value: str | os.PathLike[str]) -> Self:
        return self._update(detrFolder=value)

    def getDetrFolder(self) -> str:
        return self.getOrDefault(self.detrFolder)

    def setForm(self, value: str) -> Self:
        return self._update(form=value)

    def getForm(self) -> str:
        return self.getOrDefault(self.form)


class ImageClassification(LabellingTransformer):
    """Says what a column of photos shows.

    The new column `classes` holds `array<struct<label, classId, score>>`, best first.
    """

    softmax = param("softmax", "whether logits become probabilities", flag)

    _jvm_name = "ImageClassification"

    def __init__(self, **params: Unpack[ClassificationParams]) -> None:
        super().__init__()
        self._setDefault(outputCol="classes", topK=5, softmax=True)
        self.setParams(**params)

    def setParams(self, **params: Unpack[ClassificationParams]) -> Self:
        """Sets the params that are given, and leaves the others."""
        return self._update(**params)

    def setSoftmax(self, value: bool) -> Self:
        return self._update(softmax=value)

    def getSoftmax(self) -> bool:
        return self.getOrDefault(self.softmax)


class ImageEmbedding(PhotoTransformer):
    """Turns a column of photos into the ML vectors `embedding`, which Spark's estimators can learn from."""

    layer = param("layer", "the layer that gives the vector", name)

    _jvm_name = "ImageEmbedding"

    def __init__(self, **params: Unpack[EmbeddingParams]) -> None:
        super().__init__()
        self._setDefault(outputCol="embedding")
        self.setParams(**params)

    def setParams(self, **params: Unpack[EmbeddingParams]) -> Self:
        """Sets the params that are given, and leaves the others."""
        return self._update(**params)

    def setLayer(self, value: str) -> Self:
        return self._update(layer=value)

    def getLayer(self) -> str:
        return self.getOrDefault(self.layer)
