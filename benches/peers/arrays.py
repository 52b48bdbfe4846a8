"""`arrays.py MAVEN_COMMAND...` times eager calls through JMH, and the same work in NumPy and OpenCV."""

import json
import statistics
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from timeit import Timer

import cv2
import numpy as np
from tensors import Tensor

FOLDER = Path("target/bench-arrays").resolve()
# The keys are calls as OperatorBenchmark reads them.
CALLS: dict[str, Callable[..., Tensor]] = {
    "elemwise_add:2048x2048:2048x2048": np.add,
    "broadcast_mul:2048x2048:1x2048": np.multiply,
    "relu:2048x2048": lambda x: np.maximum(x, 0),
    "exp:2048x2048": np.exp,
    "log:2048x2048": np.log,
    "tanh:2048x2048": np.tanh,
    "sum:2048x2048": np.sum,
    "sum:2048x2048:axis=0": partial(np.sum, axis=0),
    "mean:2048x2048:axis=1": partial(np.mean, axis=1),
    "max:2048x2048:axis=1": partial(np.max, axis=1),
    "argmax:2048x2048:axis=1": partial(np.argmax, axis=1),
    "dot:256x256:256x256": np.dot,
    "dot:1024x1024:1024x1024": np.dot,
    "dot:2048x2048:2048x1": np.dot,
}


def microseconds(action: Callable[[], object]) -> float:
    timer = Timer(action)
    count, _ = timer.autorange()
    return statistics.median(timer.repeat(5, count)) / count * 1e6


def random_inputs(call: str) -> list[Tensor]:
    shapes = [part.split("x") for part in call.split(":")[1:] if "=" not in part]
    return [np.random.default_rng(1).random([*map(int, shape)], np.float32) for shape in shapes]


def write_photo(path: Path) -> None:
    """Twelve megapixels, with the grain that makes a camera's file several megabytes."""
    smooth = cv2.resize(cv2.imread("examples/photos/coffee.png"), (4240, 2830))
    grain = np.random.default_rng(1).normal(0, 4, smooth.shape)
    cv2.imwrite(str(path), np.clip(smooth + grain, 0, 255).astype(np.uint8))


def run_jmh(maven: list[str], photo: Path) -> dict[str, float]:
    report = FOLDER / "jmh.json"
    arguments = f'-rf json -rff "{report}" -o "{FOLDER}/jmh.log" -p call={",".join(CALLS)} -p "file={photo}"'
    subprocess.run([*maven, f"-Djmh.arguments={arguments}"], check=True)
    return {
        run.get("params", {}).get("call", run["benchmark"].rpartition(".")[2]): statistics.median(
            run["primaryMetric"]["rawData"][0]
        )
        for run in json.loads(report.read_text())
    }


def main(maven: list[str]) -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    photo = FOLDER / "photo.jpg"
    write_photo(photo)
    ours = run_jmh(maven, photo)

    tiny, encoded = np.ones((2, 2), np.float32), np.fromfile(photo, np.uint8)
    peers = {
        "imageToArray": ("array clone", ours["imageClone"]),
        "imageSet": ("array clone", ours["imageClone"]),
        "tinySumInScope": ("NumPy", microseconds(lambda: tiny + tiny)),
        "decodeAndResize": ("OpenCV", microseconds(lambda: cv2.resize(cv2.imdecode(encoded, 1), (512, 512)))),
    }
    for call, function in CALLS.items():
        peers[call] = ("NumPy", microseconds(partial(function, *random_inputs(call))))
    print("| Work | remx, µs | Peer | Peer, µs | remx over peer |\n|---|--:|---|--:|--:|")
    for name, (peer, time) in peers.items():
        print(f"| {name} | {ours[name]:.2f} | {peer} | {time:.2f} | {ours[name] / time:.2f} |")


if __name__ == "__main__":
    main(sys.argv[1:])
