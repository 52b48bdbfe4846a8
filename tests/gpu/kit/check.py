"""Checks remx on this machine's GPU against the CPU, times it against PyTorch, and writes one report.

The exit status is 0 if every check that ran has passed, 1 if one failed, and 77 if there is no GPU.
"""

from __future__ import annotations

import argparse
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO, Union

KIT = Path(__file__).resolve().parent
ENGINE_CHECK = KIT / "gpu-check"
# By Automake's convention, which tells a skipped test from a failed one.
NO_GPU = 77

Command = Sequence[Union[str, Path]]
# Milliseconds by model, precision and batch.
Times = dict[tuple[str, str, int], float]


class Report:
    """Goes to the terminal and the file line by line, so a run that is cut off leaves what it had."""

    def __init__(self, file: TextIO) -> None:
        self.file = file
        self.failures: list[str] = []
        self.skipped: list[str] = []

    def say(self, line: str = "") -> None:
        for stream in [sys.stdout, self.file]:
            print(line, file=stream, flush=True)

    def skip(self, stage: str, reason: str) -> None:
        self.say(f"\n## {stage}\nSKIPPED: {reason}")
        self.skipped.append(stage)

    def run(self, stage: str, command: Command) -> Times:
        """Each stage is a process, so a crash or a spoilt CUDA context fails only that one."""
        self.say(f"\n## {stage}")
        times, has_failed = {}, False
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8", errors="replace"
        ) as process:
            for line in process.stdout or []:
                self.say(line.rstrip())
                has_failed |= line.startswith("FAILED")
                if line.startswith("time "):
                    _, model, precision, batch, milliseconds = line.split()
                    times[model, precision, int(batch)] = float(milliseconds)
        if process.returncode != 0 and not has_failed:
            self.say(f"FAILED  {stage}: it ended with status {process.returncode}")
        if process.returncode != 0 or has_failed:
            self.failures.append(stage)
        return times


def jvm(*arguments: str | Path, flags: Sequence[str] = ()) -> Command:
    jars = os.pathsep.join(str(KIT / name) for name in ["remx-cli.jar", "checks.jar"])
    return [KIT / "runtime/bin/java", *flags, "-cp", jars, "org.apache.mxnet.gpukit.GpuCheck", *arguments]


def python(script: str, *arguments: str | Path) -> Command:
    return [sys.executable, "-B", "-u", KIT / script, *arguments]


def find_sanitizer() -> str | None:
    toolkits = [os.environ.get(name) for name in ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"]]
    folders = [f"{toolkit}/bin" for toolkit in [*toolkits, "/usr/local/cuda"] if toolkit]
    return shutil.which("compute-sanitizer", path=os.pathsep.join([*os.get_exec_path(), *folders]))


def goal(precision: str, batch: int, remx: float, eager: float, tuned: float) -> str:
    goals = {}
    if precision == "float32":
        goals["as fast as eager"] = remx <= eager
    if precision == "float16":
        goals["as fast as tuned"] = remx <= tuned
        if batch == 1:
            goals["3 times eager"] = 3 * remx <= eager
    return "; ".join(f"{name}: {'met' if is_met else 'MISSED'}" for name, is_met in goals.items())


def tabulate(report: Report, columns: Sequence[Times], is_tiny: bool) -> None:
    report.say("\n## Median milliseconds, from the host's input to the host's output")
    if is_tiny:
        report.say("The networks are tiny, so these say nothing about speed.")
    report.say(f"{'model':15}{'precision':10}{'batch':>6}{'remx':>10}{'eager':>10}{'tuned':>10}")
    for key in dict.fromkeys(key for times in columns for key in times):
        model, precision, batch = key
        cells = "".join(f"{times[key]:10.3f}" if key in times else f"{'-':>10}" for times in columns)
        is_judged = not is_tiny and all(key in times for times in columns)
        verdict = goal(precision, batch, *(times[key] for times in columns)) if is_judged else ""
        report.say(f"{model:15}{precision:10}{batch:6}{cells}  {verdict}".rstrip())


def check(report: Report, scratch: Path, is_tiny: bool, has_torch: bool) -> None:
    size, batch, seconds, rounds = ("tiny", "2", "0", "40") if is_tiny else ("full", "32", "1.5", "10000")
    # What the JVM's stages cover is not run twice.
    engine: Command = [ENGINE_CHECK, "--skip", "operators", *(["--skip", "ResNet-50"] if has_torch else [])]
    report.run("Listing the operators' calls", [ENGINE_CHECK, "--record", scratch])
    small: dict[str, Command] = {
        "Operators": jvm("operators", scratch),
        "Photos, batches and device arrays": jvm("serving", scratch),
    }
    for stage, command in small.items():
        report.run(stage, command)
    report.run("The engine below the JVM API", [*engine, *(["--quick"] if is_tiny else [])])
    small["The engine"] = [*engine, "--quick", "--skip", "memory"]
    report.run("Memory", jvm("soak", scratch, rounds, flags=["-Xms256m", "-Xmx256m", "-XX:+AlwaysPreTouch"]))

    if has_torch:
        for made in dict.fromkeys([size, "tiny"]):
            report.run(f"Making {made} models from a seed", python("networks.py", scratch / made, made))
        report.run("Models", jvm("models", scratch / size, batch))
        small["Tiny models"] = jvm("models", scratch / "tiny", "2")
        columns = [report.run("Timing remx", jvm("time", scratch / size, batch, seconds))]
        for peer in ["eager", "tuned"]:
            columns.append(
                report.run(f"Timing PyTorch, {peer}", python("peers.py", peer, size, batch, seconds))
            )
        tabulate(report, columns, is_tiny)
    else:
        report.skip("Models and timings", f"{sys.executable} has no PyTorch")

    sanitizer = find_sanitizer()
    if sanitizer is None:
        report.skip("compute-sanitizer", "it is neither on the PATH nor in a CUDA toolkit")
        return
    # Some checks provoke the driver's errors, such as a lack of memory.
    options = ["--tool", "memcheck", "--report-api-errors", "no", "--error-exitcode", "1"]
    for stage, command in small.items():
        report.run(f"{stage}, under compute-sanitizer", [sanitizer, *options, *command])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--report", type=Path, default="gpu-report.txt", help="default: gpu-report.txt")
    parser.add_argument("--tiny", action="store_true", help="use tiny networks, as an emulator needs")
    options = parser.parse_args()

    torch = importlib.util.find_spec("torch")
    if torch is not None and torch.origin is not None:
        # pip puts NVIDIA's libraries beside PyTorch.
        os.environ.setdefault("REMX_CUDA_PATH", str(Path(torch.origin).parents[1]))
    with options.report.open("w", encoding="utf-8") as file, tempfile.TemporaryDirectory() as scratch:
        # No earlier run's choices count, and none is left behind.
        os.environ["REMX_CUDA_CACHE"] = f"{scratch}/cache"
        report = Report(file)
        report.say(f"# remx on a GPU: {(KIT / 'VERSION').read_text().strip()}")
        probe = subprocess.run(jvm("probe"), capture_output=True, encoding="utf-8", errors="replace")
        if probe.returncode != 0:
            has_none = probe.returncode == NO_GPU
            report.say("NO GPU was found." if has_none else "FAILED: the GPU cannot be used.")
            report.say(f"{(probe.stdout + probe.stderr).strip()}\nNothing was checked.")
            return NO_GPU if has_none else 1
        if shutil.which("nvidia-smi"):
            query = "--query-gpu=name,driver_version,memory.total"
            report.say(subprocess.getoutput(f"nvidia-smi {query} --format=csv,noheader"))
        check(report, Path(scratch), options.tiny, has_torch=torch is not None)
        report.say("\n## Result")
        report.say(
            f"FAILED: {'; '.join(report.failures)}" if report.failures else "All checks that ran passed."
        )
        if report.skipped:
            report.say(f"Not run: {'; '.join(report.skipped)}")
    print(f"The report is {options.report}", file=sys.stderr)
    return 1 if report.failures else 0


if __name__ == "__main__":
    sys.exit(main())
