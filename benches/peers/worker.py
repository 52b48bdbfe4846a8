"""`worker.py ENGINE MODEL INPUT OUTPUTS THREADS` runs one peer. `Worker.java` does the same on the JVM.

It answers each line of its input with one line of milliseconds:

1. Unasked, it reads the inputs, with no engine loaded yet, and prints an empty line.
2. At the first line, it opens the model, calls it and saves the outputs. It prints the two times.
3. Each further line is a number of seconds. It calls the model for that long, and prints each call's time.
"""

import os
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensors
from tensors import Tensors

Call = Callable[[], Tensors]
# An engine is a function that imports its library, and gives the function that opens the model.
Opener = Callable[[], Call]


def mxnet(prefix: str, inputs: Tensors, threads: int) -> Opener:
    os.environ["OMP_NUM_THREADS"] = str(threads)
    import mxnet as mx

    def open_model() -> Call:
        symbol, arguments, states = mx.model.load_checkpoint(prefix, 0)
        executor = symbol.simple_bind(mx.cpu(), "null", **{name: x.shape for name, x in inputs.items()})
        executor.copy_params_from(arguments, states, allow_extra_params=True)
        arrays = {name: mx.nd.array(x, dtype=x.dtype) for name, x in inputs.items()}
        return lambda: {str(at): y.asnumpy() for at, y in enumerate(executor.forward(False, **arrays))}

    return open_model


def session_options(threads: int, is_exact: bool) -> Any:  # noqa: ANN401
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # By default, sums of int8 products saturate on processors without VNNI.
    options.add_session_config_entry("session.x64quantprecision", str(int(is_exact)))
    return options


def onnxruntime(model: str, inputs: Tensors, threads: int, is_exact: bool = True) -> Opener:
    from onnxruntime import InferenceSession

    def open_model() -> Call:
        session = InferenceSession(model, session_options(threads, is_exact), ["CPUExecutionProvider"])
        names = [output.name for output in session.get_outputs()]
        return lambda: dict(zip(names, session.run(names, inputs)))

    return open_model


def openvino(model: str, inputs: Tensors, threads: int, is_float32: bool = True) -> Opener:
    # Without this module OpenVINO sends no usage statistics.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    from openvino import Core

    # Where two virtual cores are one real one, it would otherwise use a single thread.
    config = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads, "ENABLE_HYPER_THREADING": True}
    if is_float32:
        config["INFERENCE_PRECISION_HINT"] = "f32"

    def open_model() -> Call:
        core = Core()
        graph = core.read_model(model)
        # It is fastest with fixed shapes.
        graph.reshape({name: list(x.shape) for name, x in inputs.items()})
        names = [result.get_friendly_name().removesuffix("/sink_port_0") for result in graph.get_results()]
        request = core.compile_model(graph, "CPU", config).create_infer_request()
        return lambda: dict(zip(names, request.infer(inputs, share_inputs=True, share_outputs=True).values()))

    return open_model


def ultralytics(model: str, photo: str, threads: int) -> Opener:
    import onnxruntime
    import torch
    from ultralytics import YOLO

    # Ultralytics has no setting for ONNX Runtime's threads.
    session = onnxruntime.InferenceSession
    onnxruntime.InferenceSession = lambda path, *_, **__: session(path, session_options(threads, True))
    torch.set_num_threads(threads)

    def open_model() -> Call:
        detector = YOLO(model, task="detect")

        def call() -> Tensors:
            boxes = detector.predict(photo, conf=0.25, device="cpu", verbose=False)[0].boxes
            return {"objects": np.column_stack([boxes.cls, boxes.conf, boxes.xyxyn])}

        return call

    return open_model


ON_TENSORS: dict[str, Callable[[str, Tensors, int], Opener]] = {
    "mxnet": mxnet,
    "onnxruntime": onnxruntime,
    "onnxruntime-saturating": partial(onnxruntime, is_exact=False),
    "openvino": openvino,
    "openvino-int8": partial(openvino, is_float32=False),
}


def main(engine: str, model: str, source: str, outputs: str, threads: str) -> None:
    # Libraries print to the standard output too.
    with os.fdopen(os.dup(1), "w", buffering=1) as answers:
        os.dup2(2, 1)

        def answer(stamps: list[float]) -> None:
            print(*((end - start) * 1000 for start, end in zip(stamps, stamps[1:])), file=answers)

        if engine in ON_TENSORS:
            load = partial(ON_TENSORS[engine], model, tensors.load(Path(source)), int(threads))
        else:
            load = partial(ultralytics, model, source, int(threads))
        answer([])
        sys.stdin.readline()
        open_model = load()
        start = time.perf_counter()
        call = open_model()
        opened = time.perf_counter()
        first = call()
        answered = time.perf_counter()
        tensors.save(Path(outputs), first)
        answer([start, opened, answered])
        for seconds in sys.stdin:
            stamps = [time.perf_counter()]
            while len(stamps) == 1 or stamps[-1] - stamps[0] < float(seconds):
                call()
                stamps.append(time.perf_counter())
            answer(stamps)


if __name__ == "__main__":
    main(*sys.argv[1:])
