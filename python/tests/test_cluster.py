"""A classic session with two executors."""

from __future__ import annotations

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
import scenes
from py4j.protocol import Py4JJavaError
from pyspark.errors import IllegalArgumentException
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.ml.param import Param
from pyspark.ml.tuning import ParamGridBuilder, TrainValidationSplit
from pyspark.ml.wrapper import JavaTransformer
from pyspark.sql import DataFrame, SparkSession

import remx.spark
from remx.spark import ImageClassification, ImageEmbedding, ObjectDetection, TensorPrediction


@pytest.fixture(scope="module")
def spark(tmp_path_factory: pytest.TempPathFactory) -> Iterator[SparkSession]:
    builder = scenes.builder().master("local-cluster[2,1,1024]")
    builder.config("spark.jars", str(scenes.users_jar(tmp_path_factory.mktemp("jars"))))
    with remx.spark.configure(builder).getOrCreate() as session:
        deadline = time.monotonic() + 300
        # The driver counts as one.
        while session._jsc.sc().getExecutorMemoryStatus().size() < 3:
            assert time.monotonic() < deadline, "the executors did not start"
            time.sleep(0.1)
        yield session


@pytest.fixture(scope="module")
def jvm(spark: SparkSession) -> Any:  # noqa: ANN401
    return spark._jvm


@pytest.fixture(scope="module")
def photos(spark: SparkSession, tmp_path_factory: pytest.TempPathFactory) -> DataFrame:
    return scenes.read_photos(spark, tmp_path_factory.mktemp("photos"))


def test_the_users_jar_is_still_shipped(spark: SparkSession) -> None:
    assert "users.jar" in spark._jsc.sc().listJars().mkString()


@pytest.mark.parametrize("kind", [ObjectDetection, ImageClassification, ImageEmbedding, TensorPrediction])
def test_params_are_those_of_scala(jvm: Any, kind: type[ObjectDetection]) -> None:  # noqa: ANN401
    stage, scala = kind(), getattr(jvm.org.apache.mxnet.spark, kind.__name__)()
    assert {p.name: p.doc for p in stage.params} == {p.name(): p.doc() for p in scala.params()}
    defaults = {p.name(): scala.getOrDefault(p) for p in scala.params() if scala.hasDefault(p)}
    assert {p.name: value for p, value in stage.extractParamMap().items()} == defaults

    shapes = [[], [0], [5], [3, 8, 8], [8, 8, 1], [8, 8, 8], [3, 0, 8], [3, 2**15, 2**15]]
    probes: dict[str, list[Any]] = {
        "Param": ["", "x"],
        "BooleanParam": [True],
        "IntParam": [-1, 0, 1, 1024, 1025, 2**31 - 1],
        "LongParam": [0, 1, 2**40],
        "DoubleParam": [-0.1, 0.0, 1.0, 1.1],
        "IntArrayParam": shapes,
        "DoubleArrayParam": [[0.5], [0.5] * 3, [0.5] * 4],
        "StringArrayParam": [[], ["x", ""]],
    }
    for param in scala.params():
        for value in probes[param.getClass().getSimpleName()]:
            try:
                scala.set(param.w(value))
            except IllegalArgumentException:
                with pytest.raises(ValueError, match=param.name()):
                    stage.set(stage.getParam(param.name()), value)
            else:
                stage.set(stage.getParam(param.name()), value)


def test_a_pipeline_fits_saves_and_loads_in_python_and_in_scala(
    spark: SparkSession,
    jvm: Any,  # noqa: ANN401
    photos: DataFrame,
    tmp_path: Path,
) -> None:
    unfitted, by_python, by_scala = (str(tmp_path / name) for name in ("unfitted", "python", "scala"))
    with scenes.passing_folder(tmp_path / "models") as models:
        scenes.pipeline(models).save(unfitted)
    fitted = Pipeline.load(unfitted).fit(photos)
    fitted.save(by_python)

    in_scala = jvm.org.apache.spark.ml.PipelineModel.load(by_python)
    scenes.check_pipeline(DataFrame(in_scala.transform(photos._jdf), spark))
    in_scala.save(by_scala)

    loaded = PipelineModel.load(by_scala)
    assert scenes.params_of(loaded) == scenes.params_of(fitted)
    scenes.check_pipeline(loaded.transform(photos))

    status = spark._jsc.sc().statusStore().executorList(True)
    workers = [status.apply(index) for index in range(status.size())]
    assert sum(worker.completedTasks() > 0 for worker in workers) == 2


def test_a_loaded_stage_keeps_its_model_until_another_is_named(photos: DataFrame, tmp_path: Path) -> None:
    with scenes.passing_folder(tmp_path / "models") as models:
        scenes.detection(models).setThreshold(0.1).save(tmp_path / "stage")
    stage = ObjectDetection.load(tmp_path / "stage")
    with pytest.raises(ValueError, match="threshold"):
        stage.copy({stage.threshold: 2})
    scenes.check_detections(stage.transform(photos, {stage.threshold: 0}), threshold=0)
    stage.clear(stage.threshold)
    scenes.check_detections(stage.transform(photos), threshold=0.5)
    with pytest.raises(Py4JJavaError, match="boxes.onnx"):
        stage.setModel(stage.getModel()).transform(photos)
    with pytest.raises(IllegalArgumentException, match="holds a .*ObjectDetection"):
        ImageEmbedding.load(tmp_path / "stage")


def test_a_search_varies_a_stages_params(photos: DataFrame, tmp_path: Path) -> None:
    embedding = ImageEmbedding(
        model=scenes.save_model(scenes.MEAN_COLOUR, tmp_path / "a.onnx"), std=(1, 1, 1)
    )
    # In float32, the first mean leaves nothing of a photo.
    grid = ParamGridBuilder().addGrid(embedding.mean, [(2**40, 2**40, 2**40), (1, 1, 1)]).build()
    learner = Pipeline(stages=[embedding, LogisticRegression(featuresCol="embedding", maxIter=1)])
    search = TrainValidationSplit(
        estimator=learner,
        estimatorParamMaps=grid,
        evaluator=BinaryClassificationEvaluator(),
        trainRatio=0.5,
        parallelism=2,
        seed=1,
    )
    best: Any = search.fit(photos.coalesce(1)).bestModel
    assert best.stages[0].getMean() == [1.0, 1.0, 1.0]


def test_a_stage_in_format_1_opens(spark: SparkSession) -> None:
    scenes.check_format_1(spark)


def test_the_wrapper_that_release_0_1_0_documented_still_works(photos: DataFrame, tmp_path: Path) -> None:
    stage = JavaTransformer()
    stage._java_obj = stage._new_java_obj("org.apache.mxnet.spark.ObjectDetection", stage.uid)
    for param, value in scenes.detection(tmp_path)._paramMap.items():
        setattr(stage, param.name, Param(stage, param.name, param.name))
        stage.set(stage.getParam(param.name), value)
    scenes.check_detections(stage.transform(photos), threshold=0.5)
