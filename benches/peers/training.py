"""Times a training step in remx and its peers: each engine in its own process, in alternating rounds."""

import argparse
import json
import os
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import mxnet as mx
from training_peer import MODELS, TRAINERS, start

FOLDER = Path("target/bench-training")
PROGRAM = "org.apache.mxnet.benchmarks.TrainingStep"
SOURCE = f"scala-package/benchmarks/src/main/java/{PROGRAM.replace('.', '/')}.java"

# For each engine, the report of each round.
Reports = dict[str, list[dict[str, float]]]


def write_files(name: str) -> None:
    folder, symbol = FOLDER / name, MODELS[name].symbol()
    folder.mkdir(parents=True, exist_ok=True)
    symbol.save(str(folder / "symbol.json"))
    for part, arrays in zip(("arguments", "gradients", "states"), start(MODELS[name], symbol)):
        mx.nd.save(str(folder / f"{part}.params"), arrays)


@dataclass
class Bench:
    jar: str
    torch_python: str
    threads: int
    seconds: float

    def run(self, engine: str, name: str) -> dict[str, float]:
        if engine == "remx":
            command = ["java", f"-Dremx.threads={self.threads}", "-cp", f"{self.jar}{os.pathsep}{FOLDER}"]
            command += [PROGRAM, str(FOLDER / name)]
        else:
            command = [sys.executable if engine == "MXNet" else self.torch_python]
            command += [str(Path(__file__).with_name("training_peer.py")), engine, name, str(self.threads)]
        environment = {**os.environ, "OMP_NUM_THREADS": str(self.threads)}
        output = subprocess.check_output([*command, str(self.seconds)], env=environment, text=True)
        return dict(json.loads(output.splitlines()[-1]))

    def rounds(self, name: str, engines: list[str], count: int) -> Reports:
        write_files(name)
        rounds = [{engine: self.run(engine, name) for engine in engines} for _ in range(count)]
        return {engine: [reports[engine] for reports in rounds] for engine in engines}


def print_table(title: str, key: str, engines: list[str], results: dict[str, Reports]) -> None:
    print(f"\n| {title} | {' | '.join(engines)} |\n|---{'|--:' * len(engines)}|")
    for name, reports in results.items():
        ours, *others = (statistics.median(run[key] for run in reports[engine]) for engine in engines)
        print(f"| {name} | {ours:.1f} |", *(f"{other:.1f} ({other / ours:.2f}x) |" for other in others))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jar", help="remx-cli.jar")
    parser.add_argument("--model", action="append", choices=list(MODELS), help="by default, all")
    parser.add_argument("--peer", action="append", choices=list(TRAINERS), help="by default, all")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=3, help="of timed steps in each round")
    parser.add_argument("--torch-python", default=sys.executable, help="a Python that has PyTorch")
    options = parser.parse_args()

    subprocess.run(["javac", "-proc:none", "-cp", options.jar, "-d", str(FOLDER), SOURCE], check=True)
    bench = Bench(options.jar, options.torch_python, options.threads, options.seconds)
    engines = ["remx", *(options.peer or TRAINERS)]
    results = {name: bench.rounds(name, engines, options.rounds) for name in options.model or MODELS}
    print_table("Training step, ms", "median_ms", engines, results)
    print_table("Peak memory of the process, MB", "peak_mb", engines, results)
    print_table("Of that, added by training, MB", "added_mb", engines, results)


if __name__ == "__main__":
    main()
