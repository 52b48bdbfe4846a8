"""Writes small models to fixtures/, and ONNX Runtime's outputs for them to recorded.safetensors there.

A tensor's key is MODEL/RUN/in/NAME or MODEL/RUN/out/NAME. It needs onnx, onnxruntime and safetensors.
"""

import tempfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Optional

import array_models
import layer_models
import numpy as np
import onnx
import onnxruntime
import safetensors.numpy
from numpy.typing import ArrayLike, DTypeLike, NDArray
from onnx import helper, numpy_helper
from onnxruntime import quantization

Tensors = dict[str, ArrayLike]

FOLDER = Path(__file__).with_name("fixtures")
RANDOM = np.random.default_rng(0)
RECORDED: dict[str, NDArray[Any]] = {}


def floats(*shape: int) -> NDArray[Any]:
    return RANDOM.normal(size=shape).astype(np.float32)


def integers(dtype: DTypeLike, *shape: int) -> NDArray[Any]:
    limits = np.iinfo(dtype)
    return RANDOM.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def scales(*shape: int) -> NDArray[Any]:
    return np.array(RANDOM.uniform(0.01, 0.03, shape), np.float32)


def parse(text: str, weights: Optional[Tensors] = None, opset: int = 21) -> onnx.ModelProto:
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1, "local": 1]>'
    model = onnx.parser.parse_model(header + text)
    for name, values in (weights or {}).items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(values), name))
    return model


def record(name: str, model: onnx.ModelProto, *runs: Tensors, **saving: object) -> None:
    path = FOLDER / f"{name}.onnx"
    onnx.save(model, path, **saving)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options)
    for index, run in enumerate(runs):
        inputs = {key: np.asarray(values) for key, values in run.items()}
        outputs = zip((output.name for output in session.get_outputs()), session.run(None, inputs))
        for side, tensors in ("in", inputs), ("out", dict(outputs)):
            for key, values in tensors.items():
                RECORDED[f"{name}/{index}/{side}/{key}"] = np.array(values, order="C")


def branches() -> None:
    model = parse(
        """
        g (float[N, 3] x, bool go) => (float[N, ?] alike, float[?] unlike, float[?, ?] by_shape) {
          twice = Add(x, x)
          alike = If(go) <
            then_branch = a () => (float[N, 3] p) { p = MatMul(twice, w) },
            else_branch = b () => (float[N, 3] q) {
              total = ReduceSum<keepdims = 0>(x)
              zero = Constant<value_float = 0.0>()
              positive = Greater(total, zero)
              q = If(positive) <
                then_branch = c () => (float[N, 3] r) { r = Neg(twice) },
                else_branch = d () => (float[N, 3] s) { s = Identity(x) }>
            }>
          sized = If(go) <
            then_branch = e () => (float[2] t) { t = Constant<value_floats = [1.0, 2.0]>() },
            else_branch = f () => (float[?] u) { u = ReduceMax<keepdims = 0>(x, second) }>
          unlike = Sigmoid(sized)
          rows = Shape<end = 1>(x)
          single = Equal(rows, second)
          by_shape = If(single) <
            then_branch = h () => (float[3, 3] v) { v = Add(w, twice) },
            else_branch = i () => (float[3, N] y) { y = Transpose(twice) }>
        }""",
        {"w": floats(3, 3), "second": [1]},
    )
    inputs = [(floats(2, 3), True), (abs(floats(2, 3)), False), (-abs(floats(1, 3)), False)]
    record("branches", model, *({"x": x, "go": go} for x, go in inputs))


def loops() -> None:
    model = parse(
        """
        g (float[1, 3] x, int64 most, float limit) => (float[?, 3] grown, float[?] sums, float[4, 1, 3] all) {
          go = Constant<value = bool {1}>()
          grown, sums = Loop(most, go, x) <body =
            a (int64 i, bool on, float[?, 3] rows) => (bool next_on, float[?, 3] next, float total) {
              factor = Cast<to = 1>(i)
              row = Mul(x, factor)
              next = Concat<axis = 0>(rows, row)
              total = ReduceL1<keepdims = 0>(next)
              next_on = Less(total, limit)
            }>
          last, states = Loop(four, "", x) <body =
            b (int64[1] j, bool[1] on, float[1, 3] h) => (bool[1] same, float[1, 3] h2, float[1, 3] kept) {
              same = Identity(on)
              mixed = MatMul(h, w)
              h2 = Tanh(mixed)
              kept = Identity(h)
            }>
          all = Add(states, last)
        }""",
        {"w": floats(3, 3), "four": 4},
    )
    bounds = [(5, 1e9), (1000, 20), (0, 1)]
    record(
        "loops", model, *({"x": floats(1, 3), "most": most, "limit": np.float32(at)} for most, at in bounds)
    )


def scans() -> None:
    body = """body = a (float[2] h, float[2] p, float[2] q) => (float[2] next, float[2] y) {
        product = Mul(p, q)
        next = Add(h, product)
        y = Sub(next, bias)
    }"""
    model = parse(
        f"""
        g (float[2] h0, float[2, T] ps, float[T, 2] qs, float[2] bias) => (float[2] last, float[2, T] ys) {{
          last, ys = Scan(h0, ps, qs) <num_scan_inputs = 2, scan_input_axes = [-1, 0],
            scan_input_directions = [0, 1], scan_output_axes = [1], scan_output_directions = [1], {body}>
        }}"""
    )
    runs = [{"h0": floats(2), "ps": floats(2, n), "qs": floats(n, 2), "bias": floats(2)} for n in (4, 1)]
    record("scan", model, *runs)
    model = parse(
        f"""
        g (int64[2] lengths, float[2, 2] h0, float[2, 3, 2] ps) => (float[2, 2] last, float[2, 3, 2] ys) {{
          last, ys = Scan(lengths, h0, ps, ps) <num_scan_inputs = 2, directions = [0, 1], {body}>
        }}""",
        {"bias": floats(2)},
        opset=8,
    )
    record("scan-batched", model, {"lengths": [3, 2], "h0": floats(2, 2), "ps": floats(2, 3, 2)})


def functions() -> None:
    model = parse(
        """
        g (float[batch, 3] x, float[3] top) => (float[batch, 3] y, float[batch, 3] z) {
          z = local.Twice(y)
          y = local.Leak<slope = 0.25>(x, highest)
        }
        <domain: "local", opset_import: ["": 21]>
        Leak <slope: float = 0.5> (x, most) => (y) {
          leaked = LeakyRelu<alpha: float = @slope>(x)
          y = Clip(leaked, "", most)
        }
        <domain: "local", opset_import: ["": 21, "local": 1]>
        Twice (x) => (y) {
          once = local.Leak(x)
          y = local.Leak(once)
        }""",
        {"highest": np.float32(0.3), "top": floats(3)},
    )
    helper.set_model_props(model, {"names": "{0: 'café'}"})
    record("functions", model, {"x": floats(4, 3)})


def weights() -> None:
    """Every way to store elements."""
    dtypes = ["float16", "float32", "float64", "bool"]
    dtypes += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
    tensors, nodes = [], []
    for dtype in dtypes:
        values = integers(dtype, 2, 3) if "int" in dtype else np.maximum(floats(2, 3), 0).astype(dtype)
        tensors.append(
            helper.make_tensor(dtype, helper.np_dtype_to_tensor_dtype(values.dtype), [2, 3], values)
        )
    stored = numpy_helper.from_array(floats(2), "flat")
    flat = helper.make_sparse_tensor(stored, numpy_helper.from_array(np.array([1, 5])), [2, 3])
    by_axes = helper.make_sparse_tensor(stored, numpy_helper.from_array(np.array([[0, 2], [1, 0]])), [2, 3])
    nodes.append(helper.make_node("Constant", [], ["by_axes"], sparse_value=by_axes))
    nodes.append(helper.make_node("Sub", ["flat", "by_axes"], ["sparse"]))
    nodes += [helper.make_node("Identity", [dtype], [f"{dtype}_copy"]) for dtype in dtypes]
    outputs = [helper.make_empty_tensor_value_info(node.output[0]) for node in nodes[1:]]
    graph = helper.make_graph(nodes, "g", [], outputs, tensors, sparse_initializer=[flat])
    record(
        "weights", helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)]), {}
    )

    model = parse(
        "g (float[2] x) => (float[3] y) { p = MatMul(x, w)  y = Add(p, b) }",
        {"w": floats(2, 3), "b": floats(3)},
    )
    (FOLDER / "external.data").unlink(missing_ok=True)
    record(
        "external",
        model,
        {"x": floats(2)},
        save_as_external_data=True,
        location="external.data",
        size_threshold=0,
    )


def quantised_networks() -> None:
    """A network as ONNX Runtime's own tools quantise it, in each of their forms.

    Weights of 7 bits keep its AVX2 kernels from saturating, and windows of 9 keep averages from ties.
    """
    model = parse(
        """
        g (float[N, 3, 6, 6] x) => (float[N, 5] y) {
          a = Conv<pads = [1, 1, 1, 1]>(x, w1, b1)
          b = LeakyRelu<alpha = 0.1>(a)
          c = Conv<group = 4, auto_pad = "SAME_UPPER">(b, w2)
          d = Sigmoid(c)
          e = Mul(c, d)
          f = Add(e, a)
          h = Concat<axis = 1>(f, b)
          i = AveragePool<kernel_shape = [3, 3], strides = [2, 2]>(h)
          j = GlobalAveragePool(i)
          k = Flatten(j)
          l = Gemm<transB = 1>(k, w3, b3)
          m = MatMul(l, w4)
          y = Softmax(m)
        }""",
        {"w1": floats(4, 3, 3, 3) / 4, "b1": floats(4), "w2": floats(4, 1, 2, 2), "w3": floats(6, 8) / 3}
        | {"b3": floats(6), "w4": floats(6, 5) / 3},
    )
    del model.opset_import[1:]
    inputs = {"x": floats(4, 3, 6, 6)}
    with tempfile.TemporaryDirectory() as scratch:
        source, target = Path(scratch) / "float.onnx", Path(scratch) / "quantised.onnx"
        onnx.save(model, source)
        for form in quantization.QuantFormat:
            reader = SimpleNamespace(get_next=partial(next, iter([inputs]), None))
            unsigned = quantization.QuantType.QUInt8
            quantization.quantize_static(
                source, target, reader, form, per_channel=True, reduce_range=True, activation_type=unsigned
            )
            record(f"network-{form.name.lower()}", onnx.load(target), inputs)
        quantization.quantize_dynamic(source, target, weight_type=quantization.QuantType.QUInt8)
        record("network-dynamic", onnx.load(target), inputs)


def quantised_products() -> None:
    model = parse(
        """
        g (float[2, 3, 40] x, uint8[3, 40] q, uint8[1, 999] deep) => (
            float[2, 3, 4] dynamic, float[3, 4] scaled, float[3, 4] gemm, int32[1, 1] exact,
            float[2, 3, 4] four, float[2, 3, 4] eight) {
          dynamic = com.microsoft.DynamicQuantizeMatMul(x, w, columns, zeros, bias)
          scaled = com.microsoft.MatMulIntegerToFloat(q, w, scale, columns, zero, zeros, bias)
          gemm = com.microsoft.QGemm<alpha = 0.5>(q, scale, zero, w, columns, zeros)
          exact = MatMulInteger(deep, tall)
          four = com.microsoft.MatMulNBits<K = 40, N = 4, bits = 4, block_size = 16>(x, w4, blocks, zeros4)
          eight = com.microsoft.MatMulNBits<K = 40, N = 4, bits = 8, block_size = 16>(
            x, w8, blocks, "", "", bias)
        }""",
        {
            "w": integers(np.uint8, 40, 4),
            "columns": scales(4),
            "zeros": integers(np.uint8, 4),
            "bias": floats(4),
        }
        | {"scale": scales(), "zero": np.uint8(100), "tall": np.full((999, 1), 255, np.uint8)}
        | {"w4": integers(np.uint8, 4, 3, 8), "zeros4": integers(np.uint8, 4, 2), "blocks": scales(4, 3)}
        | {"w8": integers(np.uint8, 4, 3, 16)},
    )
    deep = np.full((1, 999), 253, np.uint8)  # The sum is odd, and beyond what float32 holds exactly.
    record("products", model, {"x": floats(2, 3, 40), "q": integers(np.uint8, 3, 40), "deep": deep})


def quantised_channels_last() -> None:
    model = parse(
        """
        g (uint8[1, 5, 4, 2] x, bool[2] left) => (uint8[1, ?, ?, 3] conv, uint8[1, ?, ?, 2] pool,
            uint8[1, 1, 1, 2] mean, uint8[1, 5, 4, 2] chosen) {
          conv = com.microsoft.QLinearConv<channels_last = 1>(x, s, z, w, s, z, wide, z)
          pool = com.microsoft.QLinearAveragePool<channels_last = 1, kernel_shape = [3, 2]>(x, s, z, t, z)
          mean = com.microsoft.QLinearGlobalAveragePool<channels_last = 1>(x, s, z, t, z)
          chosen = com.microsoft.QLinearWhere(left, x, s, z, x, t, z, wide, z)
        }""",
        {"w": integers(np.uint8, 3, 2, 2, 2), "s": scales(), "t": scales(), "z": np.uint8(120)}
        | {"wide": np.float32(0.13)},
    )
    record("channels-last", model, {"x": integers(np.uint8, 1, 5, 4, 2), "left": [True, False]})


def quantised_sequences() -> None:
    """The LSTM takes one step on numbers that 8 bits hold, so ONNX Runtime's rounding changes nothing."""
    model = parse(
        """
        g (uint8[2, 3, 4] q, int32[2] lengths, float[1, 2, 3] x, float[2, 2, 2] h) => (
            float[2, 3, 4] attended, float[1, 2, 2, 2] y, float[2, 2, 2] cell) {
          attended = com.microsoft.QAttention<num_heads = 2>(q, w, bias, s, columns, lengths, z, zeros)
          y, "", cell = com.microsoft.DynamicQuantizeLSTM<hidden_size = 2, direction = "bidirectional">(
            x, wx, wh, b, "", h, "", "", by_gate, gate_zeros, by_direction, direction_zeros)
        }""",
        {"w": integers(np.uint8, 4, 12), "bias": floats(12), "s": scales(), "columns": scales(12) / 4}
        | {"z": np.uint8(120), "zeros": integers(np.uint8, 12), "b": floats(2, 16)}
        | {
            "wx": integers(np.uint8, 2, 3, 8),
            "by_gate": scales(2, 8),
            "gate_zeros": np.full((2, 8), 130, "u1"),
        }
        | {
            "wh": integers(np.uint8, 2, 2, 8),
            "by_direction": scales(2),
            "direction_zeros": np.uint8([99, 140]),
        },
    )
    x, h = np.float32([[[255, 3, 40], [0, 77, 9]]]) / 256, np.float32([[[255, 3], [50, 0]]] * 2) / 256
    record(
        "sequences", model, {"q": integers(np.uint8, 2, 3, 4), "lengths": np.int32([3, 2]), "x": x, "h": h}
    )


def signals() -> None:
    model = parse(
        """
        g (float[2, 23, 1] x) => (float[2, ?, 4, 2] frames, float[2, 29, 2] padded, float[2, 8, 2] back) {
          window = HannWindow(seven)
          frames = STFT(x, three, window)
          padded = DFT(x, prime)
          back = DFT<inverse = 1>(padded, eight)
        }""",
        {"three": 3, "seven": 7, "eight": 8, "prime": 29},
    )
    record("signals", model, {"x": floats(2, 23, 1)})


def disputed() -> None:
    """Where ONNX's node tests expect another result than ONNX Runtime's, with which models are checked."""
    model = parse(
        """
        g (float[1, 1, 4, 4] x, float[1, 1, 2, 2] peaks) => (
            float[1, 1, ?, ?] linear, float[1, 1, ?, ?] cubic, float[1, 1, 5, 5] spread) {
          linear = Resize<mode = "linear", coordinate_transformation_mode = "align_corners">(x, "", less)
          cubic = Resize<mode = "cubic", coordinate_transformation_mode = "align_corners">(x, "", less)
          spread = MaxUnpool<kernel_shape = [2, 2], strides = [2, 2]>(peaks, places, shape)
        }""",
        {"less": np.float32([1, 1, 0.6, 0.8]), "places": [[[[5, 7], [13, 15]]]], "shape": [1, 1, 5, 5]},
    )
    record("disputed", model, {"x": floats(1, 1, 4, 4), "peaks": floats(1, 1, 2, 2)})


if __name__ == "__main__":
    for make in branches, loops, scans, functions, weights, signals:
        make()
    for make in (
        quantised_networks,
        quantised_products,
        quantised_channels_last,
        disputed,
        quantised_sequences,
    ):
        make()
    for layers in layer_models.CASES:
        case = layers()
        record(f"layers-{layers.__name__}", case.model(), dict(case.inputs))
    for arrays in array_models.CASES:
        case = arrays()
        record(f"arrays-{arrays.__name__}", case.model(), dict(case.inputs))
    safetensors.numpy.save_file(RECORDED, FOLDER / "recorded.safetensors")
