"""Params, and the options that `configure` gives a builder."""

from __future__ import annotations

import os
import shlex
from pathlib import Path
from typing import Any

import numpy
import pyspark
import pytest
from pyspark.ml import Pipeline
from pyspark.ml.linalg import Vectors
from pyspark.sql import SparkSession

import remx.spark
from remx.spark import ImageClassification, ImageEmbedding, ObjectDetection, TensorPrediction


@pytest.mark.parametrize(
    ("name", "given", "stored"),
    [
        ("threshold", 1, 1.0),
        ("threshold", numpy.float32(0.5), 0.5),
        ("topK", numpy.int32(3), 3),
        ("topK", 3.0, 3),
        ("maxPixels", 2**63 - 1, 2**63 - 1),
        ("bgr", numpy.True_, True),
        ("mean", (1, 2, 3), [1.0, 2.0, 3.0]),
        ("mean", numpy.array([1, 2, 3], numpy.float32), [1.0, 2.0, 3.0]),
        ("std", Vectors.dense(1, 2, 3), [1.0, 2.0, 3.0]),
        ("inputShape", numpy.array([3, 8, 8], numpy.uint8), [3, 8, 8]),
        ("labels", numpy.array(["a", "b"]), ["a", "b"]),
        ("model", Path("a.onnx"), "a.onnx"),
    ],
)
def test_values_are_converted(name: str, given: object, stored: object) -> None:
    params: dict[str, Any] = {name: given}
    assert repr(ObjectDetection(**params).getOrDefault(name)) == repr(stored)


@pytest.mark.parametrize(
    ("name", "given", "error"),
    [
        ("threshold", "0.5", TypeError),
        ("threshold", float("nan"), ValueError),
        ("topK", True, TypeError),
        ("topK", 1.5, TypeError),
        ("topK", 2**31, ValueError),
        ("bgr", 1, TypeError),
        ("labels", "cat", TypeError),
        ("labels", {"cat", "dog"}, TypeError),
        ("labels", {0: "cat"}, TypeError),
        ("mean", 0, TypeError),
        ("mean", [0], ValueError),
        ("inputShape", (224, 224), ValueError),
        ("model", "", ValueError),
        ("treshold", 0.5, TypeError),
    ],
)
def test_a_wrong_value_is_named_and_changes_nothing(name: str, given: object, error: type[Exception]) -> None:
    stage = ObjectDetection(modelPrefix="ssd")
    params: dict[str, Any] = {"model": "other.onnx", name: given}
    with pytest.raises(error, match=name):
        stage.setParams(**params)
    assert (stage.getModelPrefix(), stage.isSet("model")) == ("ssd", False)


@pytest.mark.parametrize("kind", [ObjectDetection, ImageClassification, ImageEmbedding, TensorPrediction])
def test_each_param_has_a_setter_and_a_getter(kind: type[ObjectDetection]) -> None:
    for name in {param.name for param in kind().params} - {"loadedModel"}:
        stage, suffix = kind(), name[0].upper() + name[1:]
        for value in ("x", 1, True, [3, 3, 3], ["x"]):
            try:
                assert getattr(stage, f"set{suffix}")(value) is stage
            except TypeError:
                continue
            assert getattr(stage, f"get{suffix}")() == value
        assert [param.name for param in stage.params if stage.isSet(param)] == [name]


def test_a_model_replaces_another_and_none_clears() -> None:
    stage = ObjectDetection(detrFolder="detr", threshold=0.1).setModel("a.onnx").setParams(threshold=None)
    assert (stage.isSet("detrFolder"), stage.getModel(), stage.getThreshold()) == (False, "a.onnx", 0.5)
    with pytest.raises(ValueError, match="model and modelPrefix"):
        stage.setParams(model="a.onnx", modelPrefix="ssd")


def test_a_copy_takes_extra_params_and_leaves_the_original() -> None:
    stage = ImageClassification(topK=2)
    twin = Pipeline(stages=[stage]).copy({stage.mean: (1, 2, 3), stage.topK: 3}).getStages()[0]
    assert twin.explainParam("topK") == "topK: how many of the best answers are kept (default: 5, current: 3)"
    assert (twin.uid, twin.getOrDefault("mean")) == (stage.uid, [1.0, 2.0, 3.0])
    assert (stage.getTopK(), stage.isSet("mean")) == (2, False)


def test_the_jvm_is_asked_for_by_name() -> None:
    with pytest.raises(RuntimeError, match="configure"):
        ObjectDetection.load("saved")


@pytest.mark.skipif(not pyspark.__version__.startswith("3."), reason="Connect has ML from Spark 4 on")
def test_connect_on_spark_3_is_refused(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("SPARK_CONNECT_MODE_ENABLED", "1")
    with pytest.raises(NotImplementedError, match="Spark 4"):
        ObjectDetection().save("saved")


def configured_jars(builder: SparkSession.Builder) -> list[str]:
    return [jar.rpartition("/")[2] for jar in remx.spark.configure(builder)._options["spark.jars"].split(",")]


@pytest.fixture
def home(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    for folder in ("jars", "conf"):
        (tmp_path / folder).mkdir()
    (tmp_path / "jars/spark-core_2.13-3.5.1.jar").touch()
    monkeypatch.setenv("SPARK_HOME", str(tmp_path))
    return tmp_path


@pytest.mark.usefixtures("home")
def test_jars_suit_the_spark_in_use_and_follow_the_users_once() -> None:
    builder = remx.spark.configure(SparkSession.builder.config("spark.jars", "a.jar, b.jar"))
    names = [name.rpartition("-")[0] or name for name in configured_jars(builder)]
    assert names == ["a.jar", "b.jar", "remx-classes_2.13", "remx-engine"]


def test_jars_of_the_defaults_file_are_kept(home: Path) -> None:
    (home / "conf/spark-defaults.conf").write_text(
        "# spark.jars old.jar\nspark.jars  a.jar,\\\n  b.jar\nspark.jars.packages x:y:1\n"
    )
    assert configured_jars(SparkSession.builder)[:-2] == ["a.jar", "b.jar"]


@pytest.mark.usefixtures("home")
@pytest.mark.parametrize("flags", ["--jars a.jar", "--conf spark.jars=a.jar --conf x=y"])
def test_jars_of_the_submit_arguments_are_kept(flags: str, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("PYSPARK_SUBMIT_ARGS", f"{flags} pyspark-shell")
    builder = SparkSession.builder
    assert configured_jars(builder)[:-2] == ["a.jar"]
    last = shlex.split(os.environ["PYSPARK_SUBMIT_ARGS"])[-3:]
    assert last == ["--jars", builder._options["spark.jars"], "pyspark-shell"]


def test_a_server_elsewhere_gets_no_paths_of_the_client() -> None:
    assert "spark.jars" not in remx.spark.configure(SparkSession.builder.remote("sc://localhost"))._options
