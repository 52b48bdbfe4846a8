"""`training_peer.py ENGINE MODEL THREADS SECONDS` times one peer's training step, and prints a line of JSON.

A step copies a batch in, goes forward and backward, and updates every weight by SGD with momentum.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# What the peers' libraries return; they ship no type information.
Layer = Any
Step = Callable[[], object]

RATE, MOMENTUM = 0.01, 0.9
BATCH = ("data", "softmax_label")
WORDS, WIDTH = 10000, 200
# The filters and the stride of each of ResNet-20's blocks.
BLOCKS = [(16, 1), (16, 1), (16, 1), (32, 2), (32, 1), (32, 1), (64, 2), (64, 1), (64, 1)]


@dataclass
class Model:
    data: tuple[int, ...]
    labels: int
    classes: int
    symbol: Callable[[], Layer]
    module: Callable[[], Layer]


def lenet_symbol() -> Layer:
    from mxnet import sym

    x = sym.var("data")
    for filters in (6, 16):
        x = sym.Activation(sym.Convolution(x, kernel=(5, 5), num_filter=filters), act_type="relu")
        x = sym.Pooling(x, kernel=(2, 2), stride=(2, 2), pool_type="max")
    for width in (120, 84):
        x = sym.Activation(sym.FullyConnected(x, num_hidden=width), act_type="relu")
    return sym.SoftmaxOutput(sym.FullyConnected(x, num_hidden=10), name="softmax")


def lenet_module() -> Layer:
    from torch import nn

    features = [
        nn.Conv2d(1, 6, 5),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(6, 16, 5),
        nn.ReLU(),
        nn.MaxPool2d(2),
    ]
    head = [nn.Linear(256, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10)]
    return nn.Sequential(*features, nn.Flatten(), *head)


def resnet_symbol() -> Layer:
    from mxnet import sym

    def layer(x: Layer, filters: int, side: int, stride: int) -> Layer:
        window = {"kernel": (side, side), "stride": (stride, stride), "pad": (side // 2, side // 2)}
        x = sym.Convolution(x, num_filter=filters, no_bias=True, **window)
        return sym.BatchNorm(x, eps=1e-5, fix_gamma=False)

    x = layer(sym.var("data"), 16, 3, 1)
    for filters, stride in BLOCKS:
        body = layer(sym.Activation(layer(x, filters, 3, stride), act_type="relu"), filters, 3, 1)
        x = sym.Activation(body + (x if stride == 1 else layer(x, filters, 1, stride)), act_type="relu")
    x = sym.Pooling(x, global_pool=True, kernel=(1, 1), pool_type="avg")
    return sym.SoftmaxOutput(sym.FullyConnected(x, num_hidden=10), name="softmax")


def resnet_module() -> Layer:
    from torch import nn

    def layer(channels: int, filters: int, side: int, stride: int) -> Layer:
        convolution = nn.Conv2d(channels, filters, side, stride, side // 2, bias=False)
        return nn.Sequential(convolution, nn.BatchNorm2d(filters))

    class Block(nn.Module):  # type: ignore[misc]
        def __init__(self, filters: int, stride: int) -> None:
            super().__init__()
            first = layer(filters // stride, filters, 3, stride)
            self.body = nn.Sequential(first, nn.ReLU(inplace=True), layer(filters, filters, 3, 1))
            self.shortcut = nn.Identity() if stride == 1 else layer(filters // stride, filters, 1, stride)

        def forward(self, x: Layer) -> Layer:
            return self.body(x).add_(self.shortcut(x)).relu_()

    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10)]
    return nn.Sequential(layer(3, 16, 3, 1), *(Block(*block) for block in BLOCKS), *head)


def lstm_symbol() -> Layer:
    from mxnet import sym

    x = sym.Embedding(sym.var("data"), input_dim=WORDS, output_dim=WIDTH)
    states = {name: sym.zeros((2, 0, WIDTH)) for name in ("state", "state_cell")}
    x = sym.RNN(x, sym.var("lstm_weight"), mode="lstm", num_layers=2, state_size=WIDTH, **states)
    return sym.SoftmaxOutput(
        sym.FullyConnected(sym.reshape(x, (-1, WIDTH)), num_hidden=WORDS), name="softmax"
    )


def lstm_module() -> Layer:
    from torch import nn

    class Predictor(nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.embedding, self.decoder = nn.Embedding(WORDS, WIDTH), nn.Linear(WIDTH, WORDS)
            self.lstm = nn.LSTM(WIDTH, WIDTH, 2)

        def forward(self, words: Layer) -> Layer:
            return self.decoder(self.lstm(self.embedding(words.long()))[0].reshape(-1, WIDTH))

    return Predictor()


MODELS = {
    "LeNet": Model((64, 1, 28, 28), 64, 10, lenet_symbol, lenet_module),
    "ResNet-20": Model((64, 3, 32, 32), 64, 10, resnet_symbol, resnet_module),
    "LSTM": Model((35, 20), 700, WORDS, lstm_symbol, lstm_module),
}


def start(model: Model, symbol: Layer) -> list[dict[str, Layer]]:
    """The arguments with a batch, the gradients and the states, by their names in MXNet."""
    import mxnet as mx

    mx.random.seed(1)
    shapes, _, state_shapes = symbol.infer_shape(data=model.data, softmax_label=(model.labels,))
    arrays = {
        name: mx.nd.ones(shape) if name.endswith("gamma") else mx.nd.random.uniform(-0.1, 0.1, shape)
        for name, shape in zip(symbol.list_arguments(), shapes)
    }
    arrays["softmax_label"] = mx.nd.random.uniform(0, model.classes, model.labels).floor()
    arrays["data"] = mx.nd.random.uniform(0, WORDS if model.classes == WORDS else 1, model.data)
    gradients = {name: mx.nd.zeros_like(array) for name, array in arrays.items() if name not in BATCH}
    return [arrays, gradients, dict(zip(symbol.list_auxiliary_states(), map(mx.nd.ones, state_shapes)))]


def mxnet_trainer(model: Model, threads: int) -> Callable[[], Step]:
    import mxnet as mx

    def prepare() -> Step:
        symbol = model.symbol()
        arrays, gradients, states = start(model, symbol)
        batch = {name: arrays[name].copy() for name in BATCH}
        executor = symbol.bind(mx.cpu(), arrays, gradients, aux_states=states)
        optimizer = mx.optimizer.SGD(learning_rate=RATE, momentum=MOMENTUM, rescale_grad=1 / model.labels)
        update = mx.optimizer.get_updater(optimizer)

        def step() -> None:
            executor.forward(True, **batch)
            executor.backward()
            for index, (name, gradient) in enumerate(gradients.items()):
                update(index, gradient, arrays[name])
            mx.nd.waitall()

        return step

    return prepare


def pytorch_trainer(model: Model, threads: int, channels_last: bool = False) -> Callable[[], Step]:
    import torch

    torch.set_num_threads(threads)
    # Making the first optimizer imports much of the library, which is not the step's memory.
    torch.optim.SGD([torch.zeros(1)])

    def prepare() -> Step:
        module, labels = model.module(), torch.randint(model.classes, (model.labels,))
        data = torch.rand(model.data) * (WORDS if model.classes == WORDS else 1)
        if channels_last:
            module = module.to(memory_format=torch.channels_last)
        optimizer = torch.optim.SGD(module.parameters(), lr=RATE, momentum=MOMENTUM)

        def step() -> None:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(module(data.clone()), labels).backward()
            optimizer.step()

        return step

    return prepare


TRAINERS: dict[str, Callable[[Model, int], Callable[[], Step]]] = {
    "MXNet": mxnet_trainer,
    "PyTorch": pytorch_trainer,
    "PyTorch, channels last": lambda model, threads: pytorch_trainer(model, threads, True),
}


def megabytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def milliseconds(step: Step, seconds: float) -> list[float]:
    stamps = [time.perf_counter()]
    while len(stamps) <= 3 or stamps[-1] - stamps[0] < seconds:
        step()
        stamps.append(time.perf_counter())
    return [(end - begin) * 1000 for begin, end in zip(stamps, stamps[1:])]


def main(engine: str, model: Model, threads: int, seconds: float) -> None:
    prepare = TRAINERS[engine](model, threads)
    idle = megabytes("VmRSS")
    step = prepare()
    milliseconds(step, seconds / 2)
    median, peak = statistics.median(milliseconds(step, seconds)), megabytes("VmHWM")
    print(json.dumps({"median_ms": median, "peak_mb": peak, "added_mb": peak - idle}))


if __name__ == "__main__":
    main(sys.argv[1], MODELS[sys.argv[2]], int(sys.argv[3]), float(sys.argv[4]))
