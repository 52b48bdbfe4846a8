"""Times ResNet-50 in PyTorch's eager mode as gpu-check times remx: from the host's input to its output."""

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

# PyTorch is not installed where the types are checked.
Tensor = Any


def normalised(inputs: int, outputs: int, kernel: int, stride: int = 1) -> list[object]:
    return [nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs)]


def rectified(inputs: int, outputs: int, kernel: int, stride: int = 1) -> list[object]:
    return [*normalised(inputs, outputs, kernel, stride), nn.ReLU(inplace=True)]


def resnet50(device: str) -> Callable[[Tensor], Tensor]:
    """The first version, which strides in its 1x1 layers, as MXNet's model zoo has it."""

    def chain(*layers: object) -> Tensor:
        return nn.Sequential(*layers).to(device).eval()

    stem, blocks, channels = chain(*rectified(3, 64, 7, 2), nn.MaxPool2d(3, 2, 1)), [], 64
    for stage, count in enumerate([3, 4, 6, 3]):
        for block in range(count):
            width, stride = 64 << stage, 2 if block == 0 and stage > 0 else 1
            body = rectified(channels, width, 1, stride) + rectified(width, width, 3)
            shortcut = normalised(channels, 4 * width, 1, stride) if block == 0 else []
            blocks.append((chain(*body, *normalised(width, 4 * width, 1)), chain(*shortcut)))
            channels = 4 * width
    head = chain(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 1000))

    def forward(images: Tensor) -> Tensor:
        x = stem(images.to(device))
        for branch, bypass in blocks:
            x = branch(x).add_(bypass(x)).relu_()
        return head(x).cpu()

    return forward


def median_milliseconds(forward: Callable[[Tensor], Tensor], images: Tensor) -> float:
    times = []
    for _ in range(110):
        start = time.perf_counter()
        forward(images)
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times[10:])


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("PyTorch found no GPU.")
    print(f"PyTorch {torch.__version__} on {torch.cuda.get_device_name()}")
    torch.backends.cudnn.benchmark = True
    forward = resnet50("cuda")
    for precision in ["Float32", "Tf32"]:
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision == "Tf32"
        for batch in [1, 32]:
            with torch.inference_mode():
                latency = median_milliseconds(forward, torch.rand(batch, 3, 224, 224))
            print(f"ResNet-50, {precision}, batch {batch}: {latency:.3f} ms")


if __name__ == "__main__":
    main()
