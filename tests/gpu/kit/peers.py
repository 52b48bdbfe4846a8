"""Times PyTorch as the kit times remx: from float32 photos in the host's ordinary memory to outputs there.

`peers.py eager|tuned full|tiny BATCH SECONDS` prints a model, a precision, a batch and milliseconds in each
line. The tuned peer folds BatchNorm, keeps channels last, stages through pinned memory and replays a CUDA
graph. Tiny networks run on the CPU if PyTorch finds no GPU, which tries this program and measures nothing.
"""

from __future__ import annotations

import statistics
import sys
import time
from collections.abc import Callable

import torch

from networks import NETWORKS, Layers, Network, Outputs, Tensor

Forward = Callable[[Tensor], Outputs]

DTYPES = {
    "float32": torch.float32,
    "tf32": torch.float32,
    "float16": torch.float16,
    "bfloat16": torch.bfloat16,
}
# A peer that answers wrongly has no time. This allows for bfloat16.
MOST_ERROR = 0.1


def eager(network: Network, layers: Layers) -> Forward:
    def forward(photos: Tensor) -> Outputs:
        return {name: x.float().cpu() for name, x in network.forward(layers, layers.place(photos)).items()}

    return forward


def graphed(network: Network, layers: Layers, example: Tensor) -> Forward:
    staged, on_device = example.pin_memory(), example.cuda()

    def compute() -> Outputs:
        return {name: x.float() for name, x in network.forward(layers, layers.place(on_device)).items()}

    # PyTorch asks for warming up on a side stream before a capture.
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            compute()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = compute()

    def forward(photos: Tensor) -> Outputs:
        on_device.copy_(staged.copy_(photos), non_blocking=True)
        graph.replay()
        return {name: x.cpu() for name, x in results.items()}

    return forward


def milliseconds(forward: Forward, photos: Tensor, seconds: float) -> list[float]:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 5 or time.perf_counter() < end:
        start = time.perf_counter()
        forward(photos)
        times.append(1000 * (time.perf_counter() - start))
    return times


def measure(network: Network, layers: Layers, batch: int, wanted: Outputs, seconds: float) -> float:
    photos = network.photos(batch)
    has_graph = layers.is_tuned and layers.device == "cuda"
    forward = graphed(network, layers, torch.zeros_like(photos)) if has_graph else eager(network, layers)
    for name, got in forward(photos).items():
        error = float((got[:1] - wanted[name]).abs().max() / wanted[name].abs().max())
        if not error <= MOST_ERROR:
            raise RuntimeError(f"its {name} differ from the CPU's by {error:.1e}")
    milliseconds(forward, photos, seconds / 2)
    return statistics.median(milliseconds(forward, photos, seconds))


def main(peer: str, size: str, largest_batch: str, seconds: str) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    if device == "cpu" and size != "tiny":
        sys.exit(f"PyTorch {torch.__version__} finds no GPU")
    print(f"PyTorch {torch.__version__} on {torch.cuda.get_device_name() if device == 'cuda' else 'the CPU'}")
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    for name, build in NETWORKS.items():
        network = build(size == "tiny")
        wanted = network.forward(Layers(), network.photos(1))
        for precision, dtype in DTYPES.items():
            torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
            layers = Layers(device, dtype, is_tuned=peer == "tuned")
            for batch in [1, int(largest_batch)]:
                try:
                    with torch.inference_mode():
                        median = measure(network, layers, batch, wanted, float(seconds))
                    print(f"time {name} {precision} {batch} {median}")
                except RuntimeError as failure:
                    print(f"FAILED  timing {name} in {precision} at batch {batch}: {failure}")


if __name__ == "__main__":
    main(*sys.argv[1:])
