"""Tiny models and flat photos, and the answers that NumPy expects of them."""

from __future__ import annotations

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy
import onnx
import pytest
from PIL import Image
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.classification import LogisticRegression
from pyspark.sql import DataFrame, SparkSession, functions

import remx.spark
from remx.spark import ImageClassification, ImageEmbedding, ObjectDetection, TensorPrediction

FORMAT_1 = Path(__file__).parents[2] / "scala-package/spark/src/test/resources/format-1"
LABELS = ("red", "green", "blue")
BOXES = [[0, 0, 0.25, 0.5], [0.25, 0, 0.5, 0.75], [0.5, 0.25, 1, 1]]
MEAN, STD = (10, 20, 30), (50, 60, 70)

# Even photos are reddish, and odd ones bluish.
COLOURS = numpy.random.default_rng(0).integers(0, 100, (12, 3)) + numpy.tile(
    [[150, 0, 0], [0, 0, 150]], (6, 1)
)

MEAN_COLOUR = """(float[N, 3, 4, 4] pixels) => (float[N, 3] pooler_output) {
    pooled = GlobalAveragePool(pixels)
    pooler_output = Flatten(pooled)
}"""
COLOUR_LOGITS = """(float[N, 3, 4, 4] pixels) => (float[N, 3] logits)
<float[3, 3] same = {1, 0, 0, 0, 1, 0, 0, 0, 1}, float[3] zeros = {0, 0, 0}> {
    pooled = GlobalAveragePool(pixels)
    flat = Flatten(pooled)
    logits = Gemm(flat, same, zeros)
}"""
# Each colour has a fixed box, whose score is its level.
COLOUR_BOXES = f"""(float[1, 3, 4, 4] pixels) => (float[1, 3, 6] rows)
<float[1, 3, 1] ids = {{0, 1, 2}}, int64[3] column = {{1, 3, 1}},
 float[1, 3, 4] boxes = {{{", ".join(str(corner) for box in BOXES for corner in box)}}}> {{
    pooled = GlobalAveragePool(pixels)
    scores = Reshape(pooled, column)
    rows = Concat<axis = 2>(ids, scores, boxes)
}}"""
SQUARES = "(float[N, 3] x) => (float[N, 3] y) { y = Mul(x, x) }"


def builder() -> SparkSession.Builder:
    """Listens on the loopback address only, and starts quickly."""
    quick = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
    options: dict[str, Any] = {
        "spark.driver.host": "127.0.0.1",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
        "spark.sql.parquet.compression.codec": "none",
        "spark.sql.shuffle.partitions": 2,
        "spark.sql.codegen.wholeStage": False,
        "spark.driver.extraJavaOptions": quick,
        "spark.executor.extraJavaOptions": quick,
    }
    return SparkSession.builder.config(map=options)


def users_jar(folder: Path) -> Path:
    with ZipFile(folder / "users.jar", "w") as jar:
        jar.writestr("users.txt", "")
    return folder / "users.jar"


def save_model(graph: str, path: Path) -> Path:
    path.parent.mkdir(exist_ok=True)
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> model {graph}'), path)
    return path


def read_photos(spark: SparkSession, folder: Path) -> DataFrame:
    """The columns `id`, `label`, `content` and `colour`, in more than one partition."""
    for index, colour in enumerate(COLOURS.tolist()):
        Image.new("RGB", (8, 6), tuple(colour)).save(folder / "{}_{}_{}_{}.png".format(index, *colour))
    numbers = functions.split(functions.regexp_extract("path", r"([\d_]+)\.png", 1), "_").cast("array<int>")
    files = spark.read.format("binaryFile").load(str(folder)).withColumn("numbers", numbers)
    return files.selectExpr(
        "numbers[0] id", "double(numbers[0] % 2) label", "content", "slice(numbers, 2, 3) colour"
    )


def detection(folder: Path) -> ObjectDetection:
    model = save_model(COLOUR_BOXES, folder / "boxes.onnx")
    return ObjectDetection(model=model, form="rows", labels=LABELS, mean=(0, 0, 0), std=numpy.full(3, 255))


def pipeline(folder: Path) -> Pipeline:
    """Every transformer, and an estimator that learns from one."""
    colours = save_model(MEAN_COLOUR, folder / "colours.onnx")
    logits = save_model(COLOUR_LOGITS, folder / "logits.onnx")
    return Pipeline(
        stages=[
            ImageEmbedding(model=colours, inputShape=(3, 4, 4), mean=MEAN, std=STD, maxPixels=2**40),
            LogisticRegression(featuresCol="embedding", maxIter=2),
            detection(folder).setThreshold(0.25).setErrorCol("error").setBufferBytes(1000),
            ImageClassification(
                model=logits, mean=MEAN, std=STD, labels=numpy.array(LABELS), topK=2, bgr=False
            ),
            TensorPrediction(
                model=save_model(SQUARES, folder / "x.onnx"), inputCol="colour", outputCol="squares"
            ),
        ]
    )


@contextmanager
def passing_folder(path: Path) -> Iterator[Path]:
    """For models that are gone by the time a saved stage is loaded."""
    yield path
    shutil.rmtree(path)


def check_detections(scored: DataFrame, threshold: float) -> None:
    rows = scored.select("id", "detections").collect()
    assert sorted(row.id for row in rows) == list(range(len(COLOURS)))
    for row in rows:
        scores = COLOURS[row.id] / 255
        best = [index for index in numpy.argsort(-scores, kind="stable") if scores[index] >= threshold]
        expected = [(LABELS[index], index, pytest.approx(scores[index]), *BOXES[index]) for index in best]
        assert [tuple(found) for found in row.detections] == expected


def check_pipeline(scored: DataFrame) -> None:
    scored = scored.drop("content").cache()
    check_detections(scored, threshold=0.25)
    for row in scored.collect():
        features = (COLOURS[row.id] - MEAN) / STD
        shares = numpy.exp(features) / numpy.exp(features).sum()
        classes = [(LABELS[i], i, pytest.approx(shares[i], abs=1e-6)) for i in numpy.argsort(-shares)[:2]]
        assert row.embedding.toArray() == pytest.approx(features, abs=1e-6)
        assert [tuple(found) for found in row.classes] == classes
        assert row.squares == (COLOURS[row.id] ** 2).tolist()
        assert (row.prediction, row.error) == (row.label, None)
    scored.unpersist()


def params_of(model: PipelineModel) -> list[tuple[type, str, dict[str, object]]]:
    ours = [stage for stage in model.stages if type(stage).__name__ in remx.spark.__all__]
    return [
        (
            type(stage),
            stage.uid,
            {p.name: v for p, v in stage.extractParamMap().items() if p.name != "loadedModel"},
        )
        for stage in ours
    ]


def check_format_1(spark: SparkSession) -> None:
    """A stage of release 0.1.0 gives the rows that it gave there, also with a param changed."""
    stage = ObjectDetection.load(next(FORMAT_1.glob("pipeline/stages/01_*")))
    assert (stage.getForm(), stage.getLabels()) == ("gluon", ["RED", "GREEN", "BLUE"])
    photos = spark.read.schema("id INT, content BINARY").json(str(FORMAT_1 / "rows.json"))
    found = stage.transform(photos, {stage.outputCol: "found"}).collect()
    recorded = [json.loads(line)["gluon"] for line in (FORMAT_1 / "rows.json").read_text().splitlines()]
    assert [[box.asDict() for box in row.found] for row in found] == [
        [pytest.approx(box, abs=1e-6) for box in boxes] for boxes in recorded
    ]
