"""Brings the wheel's jars to Spark, before its JVM starts or after."""

from __future__ import annotations

import os
import re
import shlex
from argparse import ArgumentParser
from pathlib import Path
from typing import TYPE_CHECKING

import pyspark
from pyspark.sql import SparkSession

if TYPE_CHECKING:
    from py4j.java_gateway import JavaClass, JavaObject, JVMView

JVM_PACKAGE = "org.apache.mxnet.spark"

_JARS = Path(__file__).resolve().parent.parent / "jars"
_CLASS_FILE = JVM_PACKAGE.replace(".", "/") + "/ModelTransformer.class"


def configure(builder: SparkSession.Builder) -> SparkSession.Builder:
    """Adds remx's jars to the builder's `spark.jars`, and returns the builder.

    Where the JVM runs already, as under `spark-submit` or in a notebook, they are added to it, unless it was
    started with remx. A Spark Connect server at an `sc://` address is left as it is: start it with the jars.
    """
    options = builder._options
    address = options.get("spark.remote", os.environ.get("SPARK_REMOTE", "local"))
    if not address.startswith("local") or not hasattr(pyspark, "SparkContext"):
        return builder
    context = pyspark.SparkContext
    if context._gateway is None and "PYSPARK_GATEWAY_PORT" not in os.environ:
        return builder.config("spark.jars", _jars_for_launch(options.get("spark.jars")))
    context._ensure_initialized()
    jvm: JVMView = context._jvm
    ours = _add_to_driver(jvm)
    if context._active_spark_context is not None:
        _add_to_executors(context._active_spark_context, ours)
    elif ours:
        theirs = options.get("spark.jars") or jvm.System.getProperty("spark.jars")
        builder.config("spark.jars", _joined(theirs, ours))
    return builder


def jars(scala: str | None = None) -> list[Path]:
    """The jars for Scala "2.12" or "2.13". The default is the version of the Spark that PySpark starts."""
    scala = scala or _installed_scala()
    classes = list(_JARS.glob(f"remx-classes_{scala}-*.jar"))
    if not classes:
        raise ValueError(f"remx has jars for Scala 2.12 and 2.13, but {_JARS} holds none for {scala}")
    return [*classes, *_JARS.glob("remx-engine-*.jar")]


def jvm_class(name: str) -> JavaClass:
    """One of remx's classes in the running session, which gets the jars if it lacks them."""
    context = pyspark.SparkContext._active_spark_context
    if context is None:
        raise RuntimeError(
            "remx needs a session: call remx.spark.configure(SparkSession.builder).getOrCreate()"
        )
    _add_to_executors(context, _add_to_driver(context._jvm))
    return getattr(context._jvm, f"{JVM_PACKAGE}.{name}")


def _spark_home() -> Path:
    # PySpark's client for Spark Connect lacks this module.
    from pyspark.find_spark_home import _find_spark_home

    return Path(_find_spark_home())  # type: ignore[no-untyped-call, unused-ignore]


def _installed_scala() -> str:
    folder = _spark_home() / "jars"
    for core in folder.glob("spark-core_*.jar"):
        return core.name.removeprefix("spark-core_").partition("-")[0]
    raise RuntimeError(
        f"cannot tell Spark's Scala version, since {folder} has no spark-core: check SPARK_HOME"
    )


def _jars_for_launch(in_builder: str | None) -> str:
    """The user's jars and ours in one list, since Spark takes a single list and drops the others."""
    arguments = shlex.split(os.environ.get("PYSPARK_SUBMIT_ARGS", ""))
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--jars")
    parser.add_argument("--conf", "-c", action="append", default=[])
    parser.add_argument("--properties-file")
    flags = parser.parse_known_args(arguments)[0]
    in_flags = flags.jars or _jars_among("\n".join(flags.conf))
    theirs = ",".join(filter(None, [in_builder, in_flags])) or _jars_in_file(flags.properties_file)
    listed = _joined(theirs, [jar.as_uri() for jar in jars()])
    if in_flags:
        # For the driver, these flags outrank the builder. The last argument names the program.
        os.environ["PYSPARK_SUBMIT_ARGS"] = shlex.join([*arguments[:-1], "--jars", listed, arguments[-1]])
    return listed


def _jars_in_file(named: str | None) -> str | None:
    file = Path(
        named or Path(os.environ.get("SPARK_CONF_DIR", _spark_home() / "conf"), "spark-defaults.conf")
    )
    return _jars_among(file.read_text(encoding="utf-8")) if file.is_file() else None


def _jars_among(properties: str) -> str | None:
    """The value of `spark.jars` in the text of a Java properties file."""
    lines = re.sub(r"\\\r?\n[ \t]*", "", properties)
    values = re.findall(r"^[ \t]*spark\.jars\b(?![.\w])[ \t]*[=:]?(.*)$", lines, re.MULTILINE)
    return re.sub(r"\\(.)", r"\1", values[-1]) if values else None


def _joined(theirs: str | None, ours: list[str]) -> str:
    listed = [jar.strip() for jar in (theirs or "").split(",")] + ours
    return ",".join(dict.fromkeys(filter(None, listed)))


def _add_to_driver(jvm: JVMView) -> list[str]:
    """Returns the jars that executors need: none if the JVM has remx from elsewhere, such as `--packages`."""
    loader = jvm.Thread.currentThread().getContextClassLoader()
    found = loader.getResource(_CLASS_FILE)
    if found is not None and "remx-classes_" not in found.toString():
        return []
    scala = jvm.scala.util.Properties.versionNumberString().rpartition(".")[0]
    ours = [jar.as_uri() for jar in jars(scala)]
    if found is None:
        root = _application_loader(loader)
        for jar in ours:
            root.addURL(jvm.java.net.URL(jar))
    return ours


def _application_loader(loader: JavaObject) -> JavaObject:
    """The class loader to which `spark-submit` adds `--jars`. Every thread of the driver sees it."""
    names = ("org.apache.spark.util.MutableURLClassLoader", "org.apache.spark.util.ChildFirstURLClassLoader")
    outermost = None
    while loader is not None:
        if loader.getClass().getName() in names:
            outermost = loader
        loader = loader.getParent()
    if outermost is None:
        raise RuntimeError("this JVM lacks remx and takes no more jars: start it with remx.spark.jars()")
    return outermost


def _add_to_executors(context: pyspark.SparkContext, ours: list[str]) -> None:
    scala_context = context._jsc.sc()
    added = scala_context.listJars().mkString(",")
    for jar in ours:
        if jar.rpartition("/")[2] not in added:
            scala_context.addJar(jar)
