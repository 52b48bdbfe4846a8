"""A session of Spark Connect, whose server keeps no transformer between requests."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import pyspark
import pytest
import scenes
from pyspark.errors import PySparkException
from pyspark.ml import PipelineModel
from pyspark.sql import DataFrame, SparkSession

import remx.spark

pytestmark = [
    pytest.mark.skipif(pyspark.__version__.startswith("3."), reason="Connect has ML from Spark 4 on"),
    # PySpark starts the server with the builder's options, and then tries to set them again.
    pytest.mark.filterwarnings("ignore:Failed to set spark"),
]


@pytest.fixture(scope="module")
def spark() -> Iterator[SparkSession]:
    with pytest.MonkeyPatch.context() as patch:
        # With this, the server takes a free port.
        patch.setenv("SPARK_TESTING", "true")
        session = remx.spark.configure(scenes.builder().remote("local[2]")).getOrCreate()
        yield session
        session.stop()


@pytest.fixture(scope="module")
def photos(spark: SparkSession, tmp_path_factory: pytest.TempPathFactory) -> DataFrame:
    return scenes.read_photos(spark, tmp_path_factory.mktemp("photos"))


def test_a_pipeline_fits_saves_loads_and_is_saved_over_itself(photos: DataFrame, tmp_path: Path) -> None:
    saved = str(tmp_path / "saved")
    with scenes.passing_folder(tmp_path / "models") as models:
        fitted = scenes.pipeline(models).fit(photos)
        fitted.save(saved)
    PipelineModel.load(saved).write().overwrite().save(saved)
    loaded = PipelineModel.load(saved)
    assert scenes.params_of(loaded) == scenes.params_of(fitted)
    scenes.check_pipeline(loaded.transform(photos))


def test_a_loaded_stage_keeps_its_model_until_another_is_named(photos: DataFrame, tmp_path: Path) -> None:
    with scenes.passing_folder(tmp_path / "models") as models:
        scenes.detection(models).setThreshold(0.1).save(tmp_path / "stage")
    stage = remx.spark.ObjectDetection.load(tmp_path / "stage")
    stage.clear(stage.threshold)
    scenes.check_detections(stage.transform(photos), threshold=0.5)
    with pytest.raises(PySparkException, match="boxes.onnx"):
        stage.setModel(stage.getModel()).transform(photos).collect()


def test_a_stage_in_format_1_opens(spark: SparkSession) -> None:
    scenes.check_format_1(spark)
