"""Shows the objects in photos: spark-submit --packages dev.remx:remx-spark_2.13:0.1.0 detect.py PHOTOS."""

import sys

from pyspark.ml.param import Param
from pyspark.ml.wrapper import JavaTransformer
from pyspark.sql import SparkSession


def remx_stage(name: str, **params: object) -> JavaTransformer:
    """One of remx's transformers, with params named as in Scala."""
    stage = JavaTransformer()
    stage._java_obj = stage._new_java_obj(f"org.apache.mxnet.spark.{name}", stage.uid)
    for key, value in params.items():
        setattr(stage, key, Param(stage, key, key))
        stage.set(stage.getParam(key), value)
    return stage


def main() -> None:
    spark = SparkSession.builder.getOrCreate()
    photos = spark.read.format("binaryFile").load(sys.argv[1])
    detection = remx_stage("ObjectDetection", threshold=0.9, errorCol="error")
    detection.transform(photos).selectExpr("path", "error", "inline_outer(detections)").show()


if __name__ == "__main__":
    main()
