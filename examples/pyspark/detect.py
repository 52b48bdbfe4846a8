"""Shows the objects in photos: `spark-submit detect.py PHOTOS`, or `python detect.py PHOTOS`."""

import sys

from pyspark.sql import SparkSession

import remx.spark


def main() -> None:
    spark = remx.spark.configure(SparkSession.builder).getOrCreate()
    photos = spark.read.format("binaryFile").load(sys.argv[1])
    detection = remx.spark.ObjectDetection(threshold=0.9, errorCol="error")
    detection.transform(photos).selectExpr("path", "error", "inline_outer(detections)").show()


if __name__ == "__main__":
    main()
