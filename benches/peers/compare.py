"""Times remx and its peers on case folders: each engine in its own process, in alternating rounds."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Optional

from cases import Case, load_list
from peer import OPENERS

Timing = dict[str, Any]


@dataclass
class Bench:
    jar: str
    threads: int
    seconds: float

    def remx(self, case: Case) -> Timing:
        with tempfile.TemporaryDirectory() as folder:
            outputs = Path(folder) / "outputs.params"
            command = ["java", "-jar", self.jar, "bench", case.prefix, "--json", "--layers", "0"]
            command += ["--inputs", str(case.folder / "inputs.params"), "--save-outputs", str(outputs)]
            command += ["--threads", str(self.threads), "--seconds", str(self.seconds)]
            timing = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
            return {**timing, "is_right": case.accepts(load_list(outputs))}

    def peer(self, engine: str, case: Case) -> Optional[Timing]:
        """None if the peer cannot run the case, as when it does not export to ONNX."""
        script = Path(__file__).with_name("peer.py")
        command = [
            sys.executable,
            str(script),
            engine,
            str(case.folder),
            str(self.threads),
            str(self.seconds),
        ]
        # MXNet is loaded in every peer's process, and its idle OpenMP threads would spin beside the others.
        environment = {**os.environ, "OMP_NUM_THREADS": str(self.threads if engine == "MXNet" else 1)}
        done = subprocess.run(command, capture_output=True, text=True, env=environment)
        if done.returncode != 0:
            reason = done.stderr.strip().rpartition("\n")[2]
            print(f"{engine} cannot run {case.folder.name}: {reason}", file=sys.stderr)
            return None
        return dict(json.loads(done.stdout.splitlines()[-1]))

    def rounds(self, case: Case, peers: list[str], count: int) -> dict[str, list[Timing]]:
        timings: dict[str, list[Timing]] = {engine: [] for engine in ["remx", *peers]}
        for _ in range(count):
            for engine in list(timings):
                timing = self.remx(case) if engine == "remx" else self.peer(engine, case)
                if timing is None:
                    del timings[engine]
                else:
                    timings[engine].append(timing)
        return timings


def print_table(title: str, key: str, peers: list[str], results: dict[str, dict[str, list[Timing]]]) -> None:
    engines, ratios = ["remx", *peers], []
    print(
        f"\n| {title} | {' | '.join(engines)} | Fastest peer over remx |\n|---{'|--:' * (len(engines) + 1)}|"
    )
    for name, timings in results.items():
        medians = {engine: statistics.median(run[key] for run in runs) for engine, runs in timings.items()}
        cells = [f"{medians[engine]:.1f}" if engine in medians else "-" for engine in engines]
        rivals = [medians[peer] / medians["remx"] for peer in peers if peer in medians]
        ratios += sorted(rivals)[:1]
        print(f"| {name} | {' | '.join(cells)} | {f'{min(rivals):.2f}' if rivals else '-'} |")
    if ratios:
        print(f"| Geometric mean {'| ' * len(engines)}| {statistics.geometric_mean(ratios):.2f} |")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jar", help="remx-cli.jar")
    parser.add_argument("cases", nargs="+", type=Path, help="case folders")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=2, help="of timed calls in each round")
    parser.add_argument("--peer", action="append", choices=list(OPENERS), help="by default, all")
    options = parser.parse_args()

    bench, peers = Bench(options.jar, options.threads, options.seconds), options.peer or list(OPENERS)
    results = {folder.name: bench.rounds(Case(folder), peers, options.rounds) for folder in options.cases}
    print_table("Latency, ms", "median_ms", peers, results)
    print_table("Open and first answer, ms", "first_answer_ms", peers, results)
    wrong = [
        (engine, name)
        for name, timings in results.items()
        for engine, runs in timings.items()
        if any(run["is_right"] is False for run in runs)
    ]
    for engine, name in wrong:
        print(f"{engine}'s outputs are outside the tolerance of {name}.")
    return int(any(engine == "remx" for engine, _ in wrong))


if __name__ == "__main__":
    sys.exit(main())
