"""PySpark ML transformers that score photos and tensors inside Spark's JVMs.

spark = remx.spark.configure(SparkSession.builder).getOrCreate()
photos = spark.read.format("binaryFile").load("photos")
remx.spark.ObjectDetection(threshold=0.7).transform(photos).show()
"""

import sys

from remx.spark._photos import ImageClassification, ImageEmbedding, ObjectDetection
from remx.spark._session import JVM_PACKAGE, configure, jars
from remx.spark._tensors import TensorPrediction

__all__ = [
    "ImageClassification",
    "ImageEmbedding",
    "ObjectDetection",
    "TensorPrediction",
    "configure",
    "jars",
]

# To load a stage, PySpark imports the module that is named as its JVM package. A real `org` package would
# hide the one through which JPype imports Java's classes.
sys.modules[JVM_PACKAGE] = sys.modules[__name__]
