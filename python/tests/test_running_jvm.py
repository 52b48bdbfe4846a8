"""`configure` in a JVM that started without remx, as a notebook's does."""

from __future__ import annotations

from pathlib import Path

import scenes
from pyspark.ml import PipelineModel

import remx.spark


def test_the_jars_reach_a_running_session_and_the_next_one(tmp_path: Path) -> None:
    builder = scenes.builder().master("local-cluster[1,1,1024]")
    with builder.config("spark.jars", str(scenes.users_jar(tmp_path))).getOrCreate() as spark:
        (tmp_path / "photos").mkdir()
        photos = scenes.read_photos(spark, tmp_path / "photos")
        assert photos.count() == len(scenes.COLOURS)
        assert remx.spark.configure(scenes.builder()).getOrCreate() is spark
        assert len(PipelineModel.load(str(scenes.FORMAT_1 / "pipeline")).stages) == 10
        scenes.check_detections(scenes.detection(tmp_path).transform(photos), threshold=0.5)

    with remx.spark.configure(scenes.builder().master("local")).getOrCreate() as spark:
        shipped = spark._jsc.sc().listJars().mkString()
        assert all(name in shipped for name in ["users.jar", *(jar.name for jar in remx.spark.jars())])
