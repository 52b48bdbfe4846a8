"""`peer.py ENGINE FOLDER THREADS SECONDS` times one peer on one case, and prints a line of JSON."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import mxnet as mx
from cases import Case, Tensor

Forward = Callable[[dict[str, Tensor]], list[Tensor]]
Opener = Callable[[], Forward]


def exported(case: Case) -> str:
    """The case as ONNX. A detector's tail does not export, so it ends with its last convolutions."""
    import onnx

    path = (
        Path("target/onnx")
        / f"{case.folder.name}-{Path(case.prefix + '-0000.params').stat().st_mtime_ns}.onnx"
    )
    if path.exists():
        return str(path)
    symbol, arguments, states = mx.model.load_checkpoint(case.prefix, 0)
    if case.is_detector:
        nodes = json.loads(symbol.tojson())["nodes"]
        internals = symbol.get_internals()
        layers = [internals[f"{node['name']}_output"] for node in nodes if node["op"] == "Convolution"]
        inner = {name for layer in layers for name in layer.get_internals().list_outputs()[:-1]}
        symbol = mx.sym.Group([layer for layer in layers if layer.list_outputs()[0] not in inner])
    inputs, variables = case.inputs(), set(symbol.list_inputs())
    weights = {name: array for name, array in (arguments | states).items() if name in variables}
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = str(path.with_suffix(".draft"))
    shapes, dtypes = zip(*((array.shape, array.dtype) for array in inputs.values()))
    mx.onnx.export_model(symbol, weights, list(shapes), list(dtypes), draft)
    model = onnx.load(draft)
    # The exporter declares weights as inputs too, and then no engine may treat them as constant.
    real_inputs = [declared for declared in model.graph.input if declared.name in inputs]
    model.graph.ClearField("input")
    model.graph.input.extend(real_inputs)
    onnx.save(model, draft)
    return str(Path(draft).rename(path))


def mxnet_opener(case: Case, threads: int) -> Opener:
    shapes = {name: array.shape for name, array in case.inputs().items()}

    def open_model() -> Forward:
        symbol, arguments, states = mx.model.load_checkpoint(case.prefix, 0)
        executor = symbol.simple_bind(mx.cpu(), "null", **shapes)
        executor.copy_params_from(arguments, states, allow_extra_params=True)
        return lambda inputs: [output.asnumpy() for output in executor.forward(False, **inputs)]

    return open_model


def onnxruntime_opener(case: Case, threads: int) -> Opener:
    import onnxruntime

    path, options = exported(case), onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads

    def open_model() -> Forward:
        session = onnxruntime.InferenceSession(path, options)
        return lambda inputs: list(session.run(None, inputs))

    return open_model


def openvino_opener(case: Case, threads: int) -> Opener:
    # Without this module OpenVINO sends no usage statistics.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    path = exported(case)
    config = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
    }

    def open_model() -> Forward:
        request = openvino.Core().compile_model(path, "CPU", config).create_infer_request()
        return lambda inputs: list(request.infer(inputs).values())

    return open_model


OPENERS = {"MXNet": mxnet_opener, "ONNX Runtime": onnxruntime_opener, "OpenVINO": openvino_opener}


def milliseconds(action: Callable[[], object], seconds: float) -> list[float]:
    stamps = [time.perf_counter()]
    while len(stamps) <= 3 or stamps[-1] - stamps[0] < seconds:
        action()
        stamps.append(time.perf_counter())
    return [(end - start) * 1000 for start, end in zip(stamps, stamps[1:])]


def main(engine: str, case: Case, threads: int, seconds: float) -> None:
    inputs, open_model = case.inputs(), OPENERS[engine](case, threads)
    start = time.perf_counter()
    forward = open_model()
    outputs = forward(inputs)
    first_answer = (time.perf_counter() - start) * 1000
    milliseconds(lambda: forward(inputs), seconds / 4)
    median = statistics.median(milliseconds(lambda: forward(inputs), seconds))
    is_whole = engine == "MXNet" or not case.is_detector
    is_right = case.accepts(outputs) if is_whole else None
    print(json.dumps({"median_ms": median, "first_answer_ms": first_answer, "is_right": is_right}))


if __name__ == "__main__":
    main(sys.argv[1], Case(Path(sys.argv[2])), int(sys.argv[3]), float(sys.argv[4]))
