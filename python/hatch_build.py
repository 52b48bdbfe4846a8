"""Repacks Maven's jars for the wheel: the classes of each Scala version, and the engine once for both."""

from __future__ import annotations

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

BUILD_FOLDERS = {"2.12": "target-2.12", "2.13": "target"}
MODULES = ("core", "infer", "spark")
ENGINE = "org/apache/mxnet/native/"


class JarsHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.scratch = TemporaryDirectory()
        folder, release = Path(self.scratch.name), self.metadata.version
        engines = []
        for scala in BUILD_FOLDERS:
            files = maven_files(Path(self.root).parent / "scala-package", scala, release)
            engines.append({name: files.pop(name) for name in list(files) if name.startswith(ENGINE)})
            write_jar(folder / f"remx-classes_{scala}-{release}.jar", files)
        if not engines[0] or engines[0] != engines[1]:
            raise RuntimeError("the jars for Scala 2.12 and 2.13 lack a common engine: run `make spark-jars`")
        write_jar(folder / f"remx-engine-{release}.jar", engines[0])
        build_data["force_include"][str(folder)] = "remx/jars"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()


def maven_files(modules: Path, scala: str, release: str) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    for module in MODULES:
        path = modules / module / BUILD_FOLDERS[scala] / f"remx-{module}_{scala}-{release}.jar"
        if not path.is_file():
            raise FileNotFoundError(f"there is no {path}: run `make spark-jars`")
        with ZipFile(path) as jar:
            files.update((name, jar.read(name)) for name in jar.namelist() if is_needed(name))
    return files


def is_needed(name: str) -> bool:
    return not name.endswith("/") and not name.startswith(("META-INF/MANIFEST.MF", "META-INF/maven/"))


def write_jar(path: Path, files: dict[str, bytes]) -> None:
    with ZipFile(path, "w") as jar:
        for name, content in sorted(files.items()):
            # A bare ZipInfo has a fixed date, so the same jars give the same wheel.
            jar.writestr(ZipInfo(name), content, ZIP_DEFLATED)
