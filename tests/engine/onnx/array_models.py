"""For make_models.py: the operators on plain arrays, in the forms that ONNX's node tests leave out."""

import numpy as np
from layer_models import Array, Case, floats, weight


def longs(*values: int) -> Array:
    return np.array(values, np.int64)


def early() -> Case:
    """Lists that later became inputs."""
    case = Case(9)
    data = case.data(2, 1, 5)
    case.add("Slice", [data], starts=[-4, 1], ends=[99, 2], axes=[2, 0])
    case.add("Split", [data], (0, 1, 2), axis=2, split=[1, 2, 2])
    case.add("Squeeze", [data], axes=[1])
    case.add("Unsqueeze", [data], axes=[4, 0])
    case.add("Pad", [data], pads=[0, 1, -1, 1, 0, 2], value=1.5)
    case.add("Clip", [data], min=-0.25)
    case.add("TopK", [data], (0, 1), k=2)
    case.add("ReduceSum", [data], axes=[0, -1], keepdims=0)
    case.add("ReduceLogSumExp", [data], axes=[2])
    case.add("Scatter", [data, longs(4, 0).reshape(2, 1, 1), weight(2, 1, 1)], axis=2)
    return case


def integers() -> Case:
    """Values that no float holds."""
    case = Case(18)
    large = case.given(longs(2**62 + 1, -(2**62) - 3, 2**53 + 1))
    unsigned = case.given(np.array([2**64 - 1, 2**63, 5], np.uint64))
    for op in ("Add", "Mul", "Div", "Mod", "Max", "BitwiseXor"):
        case.add(op, [large, longs(7, 2, -3)])
        case.add(op, [unsigned, np.array([7], np.uint64)])
    case.add("Equal", [large, longs(2**62, -(2**62) - 3, 2**53)])
    case.add("BitShift", [unsigned, np.array([1, 63, 2], np.uint64)], direction="RIGHT")
    case.add("Clip", [large, np.array(-(2**62) - 1), np.array(2**62)])
    case.add("ReduceMin", [large])
    case.add("CumSum", [large, np.array(0)], exclusive=1, reverse=1)
    case.add("TopK", [large, longs(2)], (0, 1), largest=0)
    case.add("Pad", [large, longs(1, 0), np.array(2**60 + 1)])
    case.add("Range", [case.given(np.array(2**60 + 1)), np.array(2**60 - 4), np.array(-2)])
    case.add("MatMul", [case.given(longs(2**53 + 1, 1)), longs(3, 1, 0, 2).reshape(2, 2)])
    return case


def edges() -> Case:
    """Scalars, empty arrays, broadcasting, and shapes that values decide."""
    case = Case(19)
    scalar, empty, data = case.given(np.array(1.5, np.float32)), case.data(2, 0, 3), case.data(2, 3, 4)
    case.add("Pow", [scalar, np.array(3)])
    case.add("Expand", [scalar, longs(2, 1)])
    case.add("Reshape", [empty, longs(-1, 3)])
    case.add("Concat", [empty, case.data(2, 1, 3)], axis=1)
    case.add("ReduceMax", [empty, longs(1)])
    case.add("Slice", [data, longs(-9, 9), longs(-9, -9), longs(1, 2), longs(-1, -3)])
    case.add("Pad", [data, longs(2, -1), "", longs(-1)], mode="wrap")
    case.add("Tile", [data, longs(1, 2, 0)])
    case.add("GatherND", [data, longs(-1, 0).reshape(2, 1)], batch_dims=1)
    case.add("MatMul", [case.data(2, 1, 2, 3), data])
    case.add("Einsum", [case.data(2, 3, 3), data, case.data(4)], equation="bii,bij,j->ib")
    positive = case.add("Greater", [case.data(4), floats(0)])
    kept = case.add("Compress", [data, *positive], axis=2)
    case.add("Reshape", [*kept, longs(0, -1)])
    case.add("Unique", [case.given(floats(2, 1, 0, 1, 2, 1).reshape(3, 2))], (0, 1, 2, 3), axis=0, sorted=0)
    return case


CASES = (early, integers, edges)
