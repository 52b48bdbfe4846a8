"""What the transformers share: their model's params, and the way to the JVM's stage."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, ClassVar, TypedDict

import pyspark
from pyspark.ml.param import Param, Params
from pyspark.ml.util import JavaMLReadable, JavaMLWritable, JavaMLWriter, MLReader
from pyspark.ml.wrapper import JavaTransformer
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.utils import is_remote

from remx.spark._params import LONG_MAX, location, name, param, text, whole
from remx.spark._session import JVM_PACKAGE, jvm_class

if TYPE_CHECKING:
    from py4j.java_gateway import JavaObject
    from pyspark.ml._typing import ParamMap
    from typing_extensions import Self


class ModelParams(TypedDict, total=False):
    model: str | os.PathLike[str] | None
    modelPrefix: str | os.PathLike[str] | None
    epoch: int | None
    precision: str | None
    inputCol: str | None
    outputCol: str | None
    errorCol: str | None
    batchSize: int | None
    bufferBytes: int | None


class ModelTransformer(JavaTransformer, JavaMLReadable[Any], JavaMLWritable):
    """A model, the column that it reads, and the columns that it adds. `None` clears a param.

    The params live in Python, and each `transform` or `save` makes a stage of them in the JVM. So a stage can
    be made before the session, and threads can share it.
    """

    model = param("model", "a checkpoint's prefix, an .onnx file, a folder or an hf:// address", location)
    modelPrefix = param("modelPrefix", "the path of the model's files, up to -symbol.json", location)
    epoch = param("epoch", "the number in the name of the params file", whole(0))
    precision = param(
        "precision", "how layers multiply: float32, bfloat16, or on a GPU tf32 or float16", text
    )
    inputCol = param("inputCol", "input column name", text)
    outputCol = param("outputCol", "output column name", text)
    errorCol = param("errorCol", "the column that says why a row has no result", name)
    batchSize = param("batchSize", "how many rows a task scores at a time", whole(1))
    bufferBytes = param("bufferBytes", "the bytes of input that a task holds at a time", whole(1, LONG_MAX))
    loadedModel = param("loadedModel", "set by load over Spark Connect: the server's key to the model", name)

    _jvm_name: ClassVar[str]
    _location_params: ClassVar[tuple[str, ...]] = ("model", "modelPrefix")

    def __init__(self) -> None:
        super().__init__()
        # The JVM's stage that `load` made, which holds the saved model. Copies share it, so it never changes.
        self._loaded: JavaObject | None = None
        self._setDefault(epoch=0, batchSize=32, bufferBytes=32 << 20)

    def setModel(self, value: str | os.PathLike[str]) -> Self:
        return self._update(model=value)

    def getModel(self) -> str:
        return self.getOrDefault(self.model)

    def setModelPrefix(self, value: str | os.PathLike[str]) -> Self:
        return self._update(modelPrefix=value)

    def getModelPrefix(self) -> str:
        return self.getOrDefault(self.modelPrefix)

    def setEpoch(self, value: int) -> Self:
        return self._update(epoch=value)

    def getEpoch(self) -> int:
        return self.getOrDefault(self.epoch)

    def setPrecision(self, value: str) -> Self:
        return self._update(precision=value)

    def getPrecision(self) -> str:
        return self.getOrDefault(self.precision)

    def setInputCol(self, value: str) -> Self:
        return self._update(inputCol=value)

    def getInputCol(self) -> str:
        return self.getOrDefault(self.inputCol)

    def setOutputCol(self, value: str) -> Self:
        return self._update(outputCol=value)

    def getOutputCol(self) -> str:
        return self.getOrDefault(self.outputCol)

    def setErrorCol(self, value: str) -> Self:
        return self._update(errorCol=value)

    def getErrorCol(self) -> str:
        return self.getOrDefault(self.errorCol)

    def setBatchSize(self, value: int) -> Self:
        return self._update(batchSize=value)

    def getBatchSize(self) -> int:
        return self.getOrDefault(self.batchSize)

    def setBufferBytes(self, value: int) -> Self:
        return self._update(bufferBytes=value)

    def getBufferBytes(self) -> int:
        return self.getOrDefault(self.bufferBytes)

    def clear(self, param: Param[Any]) -> None:
        Params.clear(self, param)

    def copy(self, extra: ParamMap | None = None) -> Self:
        return Params.copy(self, extra)

    def write(self) -> JavaMLWriter:
        """A writer that saves the params together with a copy of the model's files."""
        return JavaMLWritable.write(self._for_connect() if is_remote() else self)

    def save(self, path: str | os.PathLike[str]) -> None:
        self.write().save(os.fspath(path))

    @classmethod
    def read(cls) -> MLReader[Self]:  # type: ignore[override]
        if is_remote():
            _require_connect_ml()
            SparkSession.active().conf.set("spark.remx.keepLoadedModels", "true")
        else:
            jvm_class(cls._jvm_name)
        # PySpark's readers take the JVM's class from the module and the name of the Python class.
        stand_in: Any = type(cls._jvm_name, (JavaTransformer, JavaMLReadable), {"__module__": JVM_PACKAGE})
        reader: MLReader[Self] = stand_in.read()
        return reader

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        return cls.read().load(os.fspath(path))

    def _update(self, **values: object) -> Self:
        """As `_set`, for the user: a model that is named anew replaces the stage's, saved or not."""
        named = [key for key in self._location_params if values.get(key) is not None]
        if len(named) > 1:
            raise ValueError(f"{self.uid} can have only one model, but got {' and '.join(named)}")
        if not named:
            return self._set(**values)
        self._set(**{**dict.fromkeys((*self._location_params, "loadedModel")), **values})
        self._loaded = None
        return self

    def _set(self, **values: object) -> Self:
        """Changes nothing unless every value is good."""
        converted = {}
        for key, value in values.items():
            if not self.hasParam(key):
                known = ", ".join(param.name for param in self.params)
                raise TypeError(f"{type(self).__name__} has no param {key!r}, only: {known}")
            param = self.getParam(key)
            converted[param] = None if value is None else param.typeConverter(value)
        merged = {**self._paramMap, **converted}
        self._paramMap = {param: value for param, value in merged.items() if value is not None}
        return self

    def _transform(self, dataset: DataFrame) -> DataFrame:
        if is_remote():
            return JavaTransformer._transform(self._for_connect(), dataset)
        return DataFrame(self._to_java().transform(dataset._jdf), dataset.sparkSession)

    def _for_connect(self) -> Self:
        """Over Spark Connect, the name of a class takes the place of the JVM's object."""
        _require_connect_ml()
        twin = self.copy()
        twin._java_obj = f"{JVM_PACKAGE}.{self._jvm_name}"
        return twin

    def _to_java(self) -> JavaObject:
        stage_class = jvm_class(self._jvm_name)
        stage = (
            stage_class(self.uid) if self._loaded is None else self._loaded.copy(self._empty_java_param_map())
        )
        for java_param in stage.params():
            key = java_param.name()
            if self.hasParam(key) and self.isSet(key):
                stage.set(java_param.w(self.getOrDefault(key)))
            else:
                stage.clear(java_param)
        return stage

    def _transfer_params_from_java(self) -> None:
        """PySpark calls this once it has put a loaded stage into `_java_obj`."""
        from py4j.java_collections import JavaArray

        stage: JavaObject = self._java_obj
        self._loaded, self._java_obj = stage, None
        for java_param in stage.params():
            if stage.isSet(java_param):
                value = stage.getOrDefault(java_param)
                self._set(**{java_param.name(): list(value) if isinstance(value, JavaArray) else value})


def _require_connect_ml() -> None:
    if pyspark.__version__.startswith("3."):
        raise NotImplementedError("Spark Connect runs ML transformers from Spark 4 on: use a classic session")
