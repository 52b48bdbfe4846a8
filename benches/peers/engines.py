"""The engines, each in a process of its own that keeps its model open between rounds."""

import hashlib
import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Optional

from cases import Case

HERE = Path(__file__).parent
# The names that `--engines` takes, and their titles.
PEERS = {
    "mxnet": "MXNet",
    "onnxruntime": "ONNX Runtime",
    "onnxruntime-java": "ONNX Runtime, Java",
    "onnxruntime-saturating": "ONNX Runtime, saturating",
    "openvino": "OpenVINO",
}
VARIANTS = {"remx-avx2": "AVX2", "remx-bfloat16": "bfloat16"}
BATCHES = {"remx-batch1": 1, "remx-batch8": 8}
ON_PHOTOS = {"remx-jpeg": "remx", "ultralytics": "Ultralytics on ONNX Runtime"}
ENGINES = ["remx", *PEERS, *VARIANTS, *BATCHES, *ON_PHOTOS]


class EngineFailure(Exception):
    pass


@dataclass
class Setup:
    remx: str
    onnxruntime_jar: Optional[Path]
    ultralytics_python: Optional[Path]
    cache: Path
    threads: int

    def suits(self, engine: str, case: Case) -> bool:
        flags = Path("/proc/cpuinfo").read_text().split()
        if engine in ON_PHOTOS:
            return (
                bool(self.ultralytics_python) and "detections" in case.rules and case.mentions(b"Ultralytics")
            )
        return {
            "mxnet": not case.is_onnx,
            "onnxruntime-java": self.onnxruntime_jar is not None,
            "onnxruntime-saturating": case.is_quantised,
            # Elsewhere it is what remx uses anyway, or absent.
            "remx-avx2": "avx512f" in flags,
            "remx-bfloat16": bool({"avx512_bf16", "amx_bf16"} & {*flags})
            and not (case.is_quantised or case.picks_rows),
        }.get(engine, True)

    def command(self, engine: str, case: Case) -> list[str]:
        """As far as the model's path."""
        if engine.startswith("remx"):
            main = "RemxDetector" if engine == "remx-jpeg" else "RemxPredictor"
            flags = ["-Dremx.isa=avx2"] if engine == "remx-avx2" else []
            precision = "bfloat16" if engine == "remx-bfloat16" else "float32"
            return ["java", *flags, "-cp", self.compiled(main, self.remx), main, precision, str(case.model)]
        model = str(case.model if case.is_onnx or engine == "mxnet" else self.exported(case))
        if engine == "onnxruntime-java":
            classes = self.compiled("OnnxRuntime", str(self.onnxruntime_jar))
            return ["java", "-cp", classes, "OnnxRuntime", engine, model]
        python = self.ultralytics_python if engine == "ultralytics" else sys.executable
        engine = "openvino-int8" if engine == "openvino" and case.is_quantised else engine
        return [str(python), str(HERE / "worker.py"), engine, model]

    def compiled(self, main: str, libraries: str) -> str:
        """The class path of a worker."""
        folder = self.cache / f"classes-{digest(*sorted(HERE.glob('jvm/*.java')))}"
        if not (folder / f"{main}.class").exists():
            sources = [str(HERE / "jvm" / f"{name}.java") for name in (main, "Worker", "Tensor")]
            run(["javac", "-proc:none", "-d", str(folder), "-cp", libraries, *sources])
        return f"{folder}{os.pathsep}{libraries}"

    def exported(self, case: Case) -> Path:
        stamp = max(file.stat().st_mtime_ns for file in case.folder.glob("model-*"))
        path = self.cache / f"{case.folder.name}-{stamp}-{digest(HERE / 'export.py')}.onnx"
        if not path.exists():
            run([sys.executable, str(HERE / "export.py"), str(case.folder), str(path)])
        return path

    def environment(self) -> dict[str, str]:
        offline = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "ORT_DISABLE_TELEMETRY": "1"}
        return {**os.environ, **offline, "YOLO_CONFIG_DIR": str(self.cache), "OPENBLAS_NUM_THREADS": "1"}


def digest(*files: Path) -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:8]


def run(command: list[str]) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        raise EngineFailure(gist(done.stderr))


def gist(log: str) -> str:
    return "\n".join([line for line in log.strip().splitlines() if not line.startswith("\tat ")][-6:])


class Worker:
    """The other end of the dialogue that worker.py describes."""

    def __init__(self, command: list[str], environment: dict[str, str], log: Path) -> None:
        self.log = log
        with log.open("w") as errors:
            pipe = subprocess.PIPE
            self.process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=errors, env=environment, text=True, bufsize=1
            )
        self.status = Path(f"/proc/{self.process.pid}")

    def ask(self, request: Optional[float]) -> list[float]:
        assert self.process.stdin and self.process.stdout
        if request is not None:
            with suppress(BrokenPipeError):
                print(request, file=self.process.stdin)
        answer = self.process.stdout.readline()
        if not answer:
            raise EngineFailure(gist(self.log.read_text(errors="replace")))
        self.await_rest()
        return [*map(float, answer.split())]

    def await_rest(self) -> None:
        """Thread pools spin for a while after a call, which would slow the next engine."""
        deadline = time.monotonic() + 1
        while time.monotonic() < deadline:
            with suppress(OSError):
                if not any(") R " in stat.read_text() for stat in self.status.glob("task/*/stat")):
                    return
            time.sleep(0.005)

    def peak_megabytes(self) -> float:
        return int(re.findall(r"VmHWM:\s*(\d+)", (self.status / "status").read_text())[0]) / 1024

    def close(self) -> None:
        assert self.process.stdin
        with suppress(BrokenPipeError):
            self.process.stdin.close()
        try:
            # A JVM removes the libraries that it unpacked as it exits.
            self.process.wait(10)
        except subprocess.TimeoutExpired:
            self.process.kill()
