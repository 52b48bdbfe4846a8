"""Times remx and its peers on case folders, on Linux. Each is checked, then timed in alternating rounds."""

import argparse
import json
import statistics
import sys
import tempfile
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import tensors
from cases import Case, same_objects
from engines import BATCHES, ENGINES, HERE, ON_PHOTOS, EngineFailure, Setup, Worker
from report import Result, Results, tables
from tensors import Tensors

STANDARD_CASES = [
    *("resnet18_v1", "resnet50_v1", "mobilenetv2_1.0", "ssd_512_mobilenet1.0_voc", "ssd_resnet50_512"),
    *("ssd_300_vgg16", "yolo3_mobilenet1.0_voc"),
    *("resnet50", "vit-base", "dinov2-small", "minilm", "detr-resnet50", "rtdetr-v2-r18", "yolo11n"),
    *("ppocr-det", "resnet50-qdq", "minilm-int8"),
]


@dataclass
class Entrant:
    worker: Worker
    bare_megabytes: float
    open_ms: float
    first_call_ms: float
    outputs: Tensors
    round_medians: list[float] = field(default_factory=list)


def write_input(engine: str, case: Case, photo: Path, folder: Path) -> Path:
    if engine in ON_PHOTOS:
        if photo.suffix.lower() in (".jpg", ".jpeg"):
            return photo
        import cv2

        cv2.imwrite(str(folder / "photo.jpg"), cv2.imread(str(photo)))
        return folder / "photo.jpg"
    inputs = case.inputs
    if engine in BATCHES:
        inputs = {name: np.repeat(x[:1], BATCHES[engine], 0) if x.ndim else x for name, x in inputs.items()}
    tensors.save(folder / "inputs", inputs)
    return folder / "inputs"


def enter(engine: str, case: Case, setup: Setup, photo: Path, stack: ExitStack) -> Entrant:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    files = [write_input(engine, case, photo, folder), folder / "outputs"]
    command = [*setup.command(engine, case), *map(str, files), str(setup.threads)]
    worker = stack.enter_context(closing(Worker(command, setup.environment(), folder / "log")))
    worker.ask(None)
    bare = worker.peak_megabytes()
    open_ms, first_call_ms = worker.ask(0)
    return Entrant(worker, bare, open_ms, first_call_ms, tensors.load(files[1]))


def is_right(engine: str, case: Case, entrants: dict[str, Entrant]) -> bool:
    outputs = entrants[engine].outputs
    if engine in ON_PHOTOS:
        return same_objects(
            outputs["objects"], entrants.get("ultralytics", entrants[engine]).outputs["objects"], 0.25
        )
    if engine in BATCHES:
        return case.accepts_repeated(outputs, BATCHES[engine])
    return case.accepts_coarse(outputs) if engine == "remx-bfloat16" else case.accepts(outputs)


def measure(case: Case, setup: Setup, options: argparse.Namespace) -> dict[str, Result]:
    kind = "ONNX, int8" if case.is_quantised else "ONNX" if case.is_onnx else "MXNet"
    with ExitStack() as stack:
        entrants = {}
        for engine in (engine for engine in options.engines if setup.suits(engine, case)):
            try:
                entrants[engine] = enter(engine, case, setup, options.photo, stack)
            except EngineFailure as failure:
                print(f"{engine} cannot run {case.folder.name}: {failure}", file=sys.stderr)
        verdicts = {engine: is_right(engine, case, entrants) for engine in entrants}
        for entrant in entrants.values():
            # A long first call is warm-up enough.
            if entrant.first_call_ms < options.seconds * 1000:
                entrant.worker.ask(options.seconds / 3)
        for _ in range(options.rounds):
            for entrant in entrants.values():
                entrant.round_medians.append(statistics.median(entrant.worker.ask(options.seconds)))
        return {
            engine: {
                "kind": kind,
                "is_right": verdicts[engine],
                "median_ms": statistics.median(entrant.round_medians) / BATCHES.get(engine, 1),
                "first_answer_ms": entrant.open_ms + entrant.first_call_ms,
                "megabytes": entrant.worker.peak_megabytes() - entrant.bare_megabytes,
            }
            for engine, entrant in entrants.items()
        }


def parse_arguments() -> tuple[argparse.Namespace, list[Case]]:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "cases",
        nargs="*",
        default=STANDARD_CASES,
        help="folders, or names under a root; by default 17 models",
    )
    add("--root", action="append", type=Path, default=[Path()], help="a folder of case folders")
    add("--remx", required=True, help="remx-cli.jar, or a class path")
    add("--onnxruntime-jar", type=Path, help="for the engine onnxruntime-java")
    add("--ultralytics-python", type=Path, help="a Python with Ultralytics, for it and remx-jpeg")
    add("--engines", type=lambda names: names.split(","), default=ENGINES, help=f"of {','.join(ENGINES)}")
    add("--threads", type=int, default=2)
    add("--rounds", type=int, default=3)
    add("--seconds", type=float, default=1, help="of calls in each round; one call is always made")
    add("--photo", type=Path, default=HERE / "../../examples/photos/coffee.png", help="timed as a JPEG")
    add("--cache", type=Path, default=Path("target/bench"), help="for converted models and compiled workers")
    add("--record", type=Path, help="a JSON file that gathers several runs into one set of tables")
    options = parser.parse_intermixed_args()
    if unknown := {*options.engines} - {*ENGINES}:
        parser.error(f"there is no engine {', '.join(unknown)}")
    if options.rounds < 1 or options.threads < 1:
        parser.error("rounds and threads must be at least 1")
    cases = []
    for name in options.cases:
        folders = [root / name for root in options.root if (root / name / "case.json").exists()]
        if not folders:
            parser.error(f"there is no case {name}")
        cases.append(Case(folders[0].absolute()))
    return options, cases


def main() -> int:
    options, cases = parse_arguments()
    options.cache.mkdir(parents=True, exist_ok=True)
    cache = options.cache.absolute()
    setup = Setup(options.remx, options.onnxruntime_jar, options.ultralytics_python, cache, options.threads)
    record = options.record
    results: Results = json.loads(record.read_text()) if record and record.exists() else {}
    has_failed = False
    for case in cases:
        runs = measure(case, setup, options)
        times = [
            f"{name} {run['median_ms']:.1f}{'' if run['is_right'] else ' (wrong)'}"
            for name, run in runs.items()
        ]
        print(f"{case.folder.name}, ms: {', '.join(times)}", file=sys.stderr)
        results.setdefault(case.folder.name, {}).update(runs)
        if record:
            record.write_text(json.dumps(results, indent=1))
        has_failed |= "remx" in options.engines and "remx" not in runs
        has_failed |= any(name.startswith("remx") and not run["is_right"] for name, run in runs.items())
    print(tables(results))
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
