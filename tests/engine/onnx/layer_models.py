"""For make_models.py: the forms of layers that ONNX's node tests leave out, many nodes to a model."""

from collections.abc import Sequence
from typing import Any, TypeAlias, Union

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Array: TypeAlias = NDArray[Any]
Operand = Union[str, Array]

RANDOM = np.random.default_rng(0)


def weight(*shape: int) -> Array:
    return RANDOM.uniform(-1, 1, shape).astype(np.float32)


def floats(*values: float) -> Array:
    return np.array(values, np.float32)


class Case:
    def __init__(self, opset: int) -> None:
        self.opset = opset
        self.nodes: list[Any] = []
        self.weights: list[Any] = []
        self.inputs: dict[str, Array] = {}

    def given(self, array: Array) -> str:
        """An input of the model. Only its rank is declared."""
        name = f"x{len(self.inputs)}"
        self.inputs[name] = array
        return name

    def data(self, *shape: int) -> str:
        return self.given(weight(*shape))

    def add(
        self, op: str, inputs: Sequence[Operand], outputs: Sequence[int] = (0,), **attributes: object
    ) -> list[str]:
        """Arrays among `inputs` are weights. `outputs` are the positions of those that are wanted."""
        names = []
        for value in inputs:
            if not isinstance(value, str):
                self.weights.append(numpy_helper.from_array(value, f"w{len(self.weights)}"))
            names.append(value if isinstance(value, str) else self.weights[-1].name)
        domain, _, op = op.rpartition(":")
        results = [f"{op}{len(self.nodes)}.{at}" if at in outputs else "" for at in range(max(outputs) + 1)]
        self.nodes.append(
            helper.make_node(op, names, results, domain="com.microsoft" if domain else None, **attributes)
        )
        return results

    def model(self) -> onnx.ModelProto:
        inputs = [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(array.dtype), [None] * array.ndim
            )
            for name, array in self.inputs.items()
        ]
        names = [name for node in self.nodes for name in node.output if name]
        graph = helper.make_graph(
            self.nodes,
            "layers",
            inputs,
            [helper.make_empty_tensor_value_info(name) for name in names],
            self.weights,
        )
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def windows() -> Case:
    case = Case(19)
    line, image, volume = case.data(2, 2, 9), case.data(1, 2, 6, 7), case.data(1, 2, 3, 4, 4)
    for mode in ("SAME_UPPER", "SAME_LOWER"):
        case.add("Conv", [image, weight(3, 2, 3, 4), weight(3)], auto_pad=mode, strides=[2, 2])
        case.add("Conv", [image, weight(2, 1, 2, 3)], auto_pad=mode, group=2)
        case.add("Conv", [volume, weight(1, 2, 2, 3, 3)], auto_pad=mode, strides=[2, 2, 1])
        case.add("ConvTranspose", [image, weight(2, 1, 3, 2)], auto_pad=mode, strides=[2, 1])
        case.add(
            "AveragePool", [image], auto_pad=mode, kernel_shape=[3, 4], strides=[2, 2], count_include_pad=1
        )
    case.add("Conv", [line, weight(3, 2, 3), weight(3)], pads=[2, 0], dilations=[2], strides=[2])
    case.add(
        "ConvTranspose",
        [line, weight(2, 1, 3), weight(2)],
        pads=[0, 1],
        strides=[2],
        output_padding=[1],
        group=2,
    )
    case.add("ConvTranspose", [volume, weight(2, 1, 2, 2, 3)], pads=[1, 0, 1, 0, 1, 0])
    case.add("ConvTranspose", [image, weight(2, 1, 3, 3)], output_shape=[7, 6])
    case.add("MaxPool", [line], (0, 1), kernel_shape=[3], pads=[0, 2], strides=[2], dilations=[2])
    case.add(
        "MaxPool", [volume], (0, 1), kernel_shape=[2, 2, 3], strides=[2, 2, 2], ceil_mode=1, storage_order=1
    )
    pooled = case.add("MaxPool", [image], (0, 1), kernel_shape=[2, 2], strides=[2, 2])
    case.add("MaxUnpool", [*pooled, np.array([1, 2, 6, 7])], kernel_shape=[2, 2], strides=[2, 2])
    case.add("LpPool", [image], kernel_shape=[2, 3], strides=[2, 2], p=5)
    case.add("GlobalLpPool", [volume], p=1)
    regions = floats(0, 0, 1, 5, 4, 0, 2.2, 0.6, 9, 9).reshape(2, 5)
    case.add("MaxRoiPool", [image, regions], pooled_shape=[2, 3], spatial_scale=0.75)
    for mode in ("avg", "max"):
        case.add(
            "RoiAlign", [image, regions[:, 1:], np.array([0, 0])], output_height=2, output_width=3, mode=mode
        )
    case.add("PRelu", [image, weight(2, 1, 1)])
    case.add("PRelu", [image, weight(2, 1, 7)])
    return case


def resizing() -> Case:
    case = Case(19)
    image = case.data(1, 2, 4, 5)
    for mode in ("nearest", "linear", "cubic"):
        for alignment in ("half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"):
            case.add(
                "Resize",
                [image, "", floats(1, 1, 0.6, 1.7)],
                mode=mode,
                coordinate_transformation_mode=alignment,
            )
        case.add(
            "Resize",
            [image, "", "", np.array([1, 2, 7, 1])],
            mode=mode,
            coordinate_transformation_mode="pytorch_half_pixel",
        )
    case.add("Resize", [case.data(1, 3, 4, 2), "", floats(1, 2, 1.5, 1)], mode="linear")
    case.add("Resize", [case.data(1, 1, 2, 3, 4), "", floats(1, 1, 2, 1.5, 0.5)], mode="linear")
    grid = case.given(2 * weight(1, 3, 4, 2))
    for mode in ("nearest", "bilinear", "bicubic"):
        for outside in ("zeros", "border", "reflection"):
            for corners in (0, 1):
                case.add("GridSample", [image, grid], mode=mode, padding_mode=outside, align_corners=corners)
    return case


def early() -> Case:
    case = Case(7)
    image = case.data(2, 2, 3, 2)
    case.add("Upsample", [image], scales=[1.0, 1.0, 2.0, 1.5])
    case.add("Upsample", [image], scales=[1.0, 1.0, 2.0, 1.5], mode="linear")
    case.add("BatchNormalization", [image, *(weight(2, 3, 2) + 2 for _ in range(4))], spatial=0)
    for op in ("Softmax", "LogSoftmax", "Hardmax"):
        case.add(op, [image])
        case.add(op, [image], axis=2)
    matrix = case.data(3, 3)
    case.add("Gemm", [matrix, weight(3, 4), weight(1, 4)], alpha=0.5, beta=2.0, transA=1)
    case.add("Gemm", [matrix, weight(4, 3), weight(3, 1)], transB=1)
    return case


def recurrent() -> Case:
    case = Case(14)
    data, lengths = case.data(5, 2, 2), case.given(np.array([3, 5], np.int32))
    for op, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4)):
        states = [case.data(2, 2, 3) for _ in range(1 + (op == "LSTM"))]
        both = [weight(2, 3 * gates, 2), weight(2, 3 * gates, 3), weight(2, 6 * gates)]
        peepholes = [weight(2, 9)] if op == "LSTM" else []
        case.add(
            op,
            [data, *both, lengths, *states, *peepholes],
            range(1 + len(states)),
            hidden_size=3,
            direction="bidirectional",
        )
        case.add(op, [data, *(part[:1] for part in both)], hidden_size=3, direction="reverse", clip=0.5)
    case.add(
        "GRU",
        [data, weight(1, 9, 2), weight(1, 9, 3), weight(1, 18)],
        (1,),
        hidden_size=3,
        linear_before_reset=1,
    )
    lstm: list[Operand] = [data, weight(1, 12, 2), weight(1, 12, 3)]
    case.add("LSTM", lstm, hidden_size=3, input_forget=1)
    case.add(
        "LSTM",
        lstm,
        hidden_size=3,
        activations=["HardSigmoid", "Softsign", "LeakyRelu"],
        activation_alpha=[0.3, 0.1],
        activation_beta=[0.4],
    )
    return case


def fused() -> Case:
    case = Case(17)
    image, tokens = case.data(1, 2, 3, 3), case.data(2, 3, 4)
    case.add(
        "ms:FusedConv",
        [image, weight(2, 2, 2, 2), weight(2)],
        activation="Clip",
        activation_params=[-0.5, 0.7],
    )
    case.add(
        "ms:FusedConv",
        [image, weight(2, 2, 1, 1), weight(2), image],
        activation="LeakyRelu",
        activation_params=[0.2],
    )
    case.add(
        "ms:FusedGemm",
        [case.data(2, 3), weight(3, 4), weight(4)],
        activation="HardSigmoid",
        activation_alpha=0.3,
        activation_beta=0.4,
    )
    case.add("ms:FusedMatMul", [tokens, tokens], transB=1, alpha=0.5)
    case.add("ms:FusedMatMul", [tokens, tokens], transA=1, transBatchA=1, transBatchB=1)
    for op in ("Gelu", "FastGelu", "QuickGelu"):
        case.add(f"ms:{op}", [tokens])
    for op in ("BiasGelu", "FastGelu"):
        case.add(f"ms:{op}", [tokens, weight(4)])
    case.add("SimplifiedLayerNormalization", [tokens, weight(4)], (0, 1), epsilon=1e-3)
    case.add("ms:SkipLayerNormalization", [tokens, weight(3, 4), weight(4), weight(4), weight(4)], (0, 3))
    case.add("ms:SkipSimplifiedLayerNormalization", [tokens, tokens, weight(4), weight(4)], (0, 3))
    ids, marks = (
        case.given(np.array(rows, np.int32)) for rows in ([[2, 0, 1], [1, 1, 2]], [[1, 1, 0], [1, 0, 0]])
    )
    words, places, norm = weight(3, 4), weight(5, 4), [weight(4), weight(4)]
    case.add("ms:EmbedLayerNormalization", [ids, marks, words, places, weight(2, 4), *norm, marks], (0, 1, 2))
    case.add("ms:EmbedLayerNormalization", [ids, "", words, places, "", *norm, "", ids], (0, 1))

    projected: list[Operand] = [tokens, weight(4, 12), weight(12)]
    for mask in (
        marks,
        np.array([2, 3], np.int32),
        np.array([3, 2, 1, 0], np.int32),
        np.tri(3, dtype=np.int32)[None].repeat(2, 0),
    ):
        case.add("ms:Attention", [*projected, mask], num_heads=2)
    case.add(
        "ms:Attention", [*projected, "", case.data(2, 2, 2, 1, 2)], (0, 1), num_heads=2, unidirectional=1
    )
    case.add(
        "ms:Attention",
        [tokens, weight(4, 10), weight(10), "", "", weight(1, 2, 3, 3)],
        num_heads=2,
        qkv_hidden_sizes=[4, 4, 2],
        scale=2.0,
    )
    memory, past = case.data(2, 3, 4), case.data(2, 2, 2, 2)
    case.add("ms:MultiHeadAttention", [tokens, memory, case.data(2, 3, 2), weight(10), marks], num_heads=2)
    case.add("ms:MultiHeadAttention", [tokens, past, past, weight(12)], num_heads=2)
    case.add(
        "ms:MultiHeadAttention",
        [tokens, memory, memory, "", "", weight(2, 1, 3, 5), past, past],
        (0, 1, 2),
        num_heads=2,
        unidirectional=1,
    )
    return case


def masks() -> Case:
    case = Case(23)
    heads = case.data(1, 2, 3, 2)
    # The second query sees nothing, as padding does.
    seen = case.given(np.array([[1, 0, 1], [0, 0, 0], [0, 1, 1]], bool))
    case.add("Attention", [heads, heads, heads, seen])
    case.add("Attention", [heads, heads, heads, seen], softcap=2.0)
    return case


CASES = (windows, resizing, early, recurrent, fused, masks)
