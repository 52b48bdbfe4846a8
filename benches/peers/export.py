"""`export.py FOLDER FILE` writes an MXNet case as ONNX, whole, for the peers that cannot read a checkpoint.

MXNet's exporter lacks the SSD operators, and suppresses boxes across classes, so those are converted here.
So are reshapes, which it would spell out as arithmetic on shapes.
"""

import ast
import json
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import mxnet as mx
import numpy as np
import onnx
from cases import Case
from mxnet.onnx.mx2onnx._export_onnx import MXNetGraph
from tensors import Tensor

Shape = tuple[int, ...]


@dataclass
class Node:
    """One of MXNet's nodes, and the ONNX nodes that it becomes."""

    name: str
    attributes: dict[str, str]
    inputs: list[str]
    input_shapes: list[Shape]
    shape: Shape
    constants: list[onnx.TensorProto]
    emitted: list[onnx.NodeProto] = field(default_factory=list)

    def attribute(self, name: str, default: object) -> Any:  # noqa: ANN401
        return ast.literal_eval(self.attributes.get(name, repr(default)))

    def emit(self, operator: str, *inputs: Tensor, outputs: int = 1, **attributes: object) -> str:
        """Gives its last output. An input that is no name becomes a constant."""
        operands = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        names = [f"{self.name}step{len(self.emitted)}.{number}" for number in range(outputs)]
        self.emitted.append(onnx.helper.make_node(operator, operands, names, names[0], **attributes))
        return names[-1]

    def constant(self, values: Tensor) -> str:
        array, name = np.asarray(values), f"constant{len(self.constants)}"
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self.constants.append(onnx.numpy_helper.from_array(array, name))
        return name

    def columns(self, rows: str, start: int, stop: int) -> str:
        return self.emit("Slice", rows, [start], [stop], [1])


def suppress(node: Node, rows: str, top: int, overlap: float, least: float, by_class: bool) -> str:
    """Takes one image's rows of class, score and corners, and pads those that it keeps with -1."""
    count = int(np.prod(node.shape)) // 6
    top = min(top, count) if top > 0 else count
    scores = node.emit("Reshape", node.columns(rows, 1, 2), [count])
    best = node.emit("Gather", rows, node.emit("TopK", scores, [top], outputs=2))
    boxes = node.columns(best, 2, 6)
    if by_class:
        # Each class moves to a region of its own.
        span = node.emit("Sub", node.emit("ReduceMax", boxes), node.emit("ReduceMin", boxes))
        boxes = node.emit("Add", boxes, node.emit("Mul", node.columns(best, 0, 1), span))
    boxes, scores = (
        node.emit("Unsqueeze", boxes, [0]),
        node.emit("Reshape", node.columns(best, 1, 2), [1, 1, top]),
    )
    picks = node.emit("NonMaxSuppression", boxes, scores, [top], [overlap], [least])
    kept = node.emit("Gather", best, node.emit("Gather", picks, 2, axis=1))
    padded = node.emit("Slice", node.emit("Concat", kept, np.full((top, 6), -1.0), axis=0), [0], [top], [0])
    return node.emit("Pad", node.emit("Reshape", padded, [1, top, 6]), [0, 0, 0, 0, count - top, 0], -1.0)


def box_nms(node: Node) -> str:
    layout = [node.attribute(*pair) for pair in [("id_index", -1), ("score_index", 1), ("coord_start", 2)]]
    if layout != [0, 1, 2] or node.shape[::2] != (1, 6):
        raise NotImplementedError("box_nms needs one image, and rows of class, score and corners")
    rows = node.emit("Reshape", node.inputs[0], [-1, 6])
    limits = [
        node.attribute(*pair) for pair in [("topk", -1), ("overlap_thresh", 0.5), ("valid_thresh", 0.0)]
    ]
    return suppress(
        node, rows, limits[0], limits[1], float(limits[2]), not node.attribute("force_suppress", False)
    )


def multibox_prior(node: Node) -> str:
    anchors = mx.nd.contrib.MultiBoxPrior(mx.nd.zeros(node.input_shapes[0]), **node.attributes)
    return node.constant(anchors.asnumpy())


def multibox_detection(node: Node) -> str:
    if node.shape[0] != 1:
        raise NotImplementedError("MultiBoxDetection needs one image")
    emit, count = node.emit, node.shape[1]
    classes = emit("Slice", node.inputs[0], [1], [node.input_shapes[0][1]], [1])
    best = [
        emit("Cast", emit("ArgMax", classes, axis=1), to=onnx.TensorProto.FLOAT),
        emit("ReduceMax", classes, [1]),
    ]
    offsets, anchors = (emit("Reshape", name, [count, 4]) for name in node.inputs[1:])
    offsets = emit("Mul", offsets, node.attribute("variances", (0.1, 0.1, 0.2, 0.2)))
    low, high = node.columns(anchors, 0, 2), node.columns(anchors, 2, 4)
    size, middle = emit("Sub", high, low), emit("Mul", emit("Add", low, high), 0.5)
    centre = emit("Add", emit("Mul", node.columns(offsets, 0, 2), size), middle)
    half = emit("Mul", emit("Exp", node.columns(offsets, 2, 4)), emit("Mul", size, 0.5))
    corners = emit("Concat", emit("Sub", centre, half), emit("Add", centre, half), axis=1)
    corners = emit("Clip", corners, 0.0, 1.0) if node.attribute("clip", True) else corners
    rows = emit("Concat", *(emit("Reshape", column, [count, 1]) for column in best), corners, axis=1)
    limits = [
        node.attribute(*pair) for pair in [("nms_topk", -1), ("nms_threshold", 0.5), ("threshold", 0.01)]
    ]
    return suppress(node, rows, limits[0], limits[1], limits[2], not node.attribute("force_suppress", False))


def reshape(node: Node) -> str:
    return node.emit("Reshape", node.inputs[0], node.shape)


def repeat(node: Node) -> str:
    axis, times = node.attribute("axis", None), node.attribute("repeats", None)
    shape = (int(np.prod(node.input_shapes[0])),) if axis is None else node.input_shapes[0]
    after = (axis or 0) % len(shape) + 1
    apart = node.emit("Reshape", node.inputs[0], [*shape[:after], 1, *shape[after:]])
    return node.emit(
        "Reshape", node.emit("Expand", apart, [*shape[:after], times, *shape[after:]]), node.shape
    )


def softmax_activation(node: Node) -> str:
    by_channel = node.attributes.get("mode") == "channel"
    values = node.inputs[0] if by_channel else node.emit("Flatten", node.inputs[0])
    return node.emit("Reshape", node.emit("Softmax", values, axis=1), node.shape)


CONVERTERS: dict[str, Callable[[Node], str]] = {
    "Reshape": reshape,
    "SoftmaxActivation": softmax_activation,
    "_contrib_MultiBoxDetection": multibox_detection,
    "_contrib_MultiBoxPrior": multibox_prior,
    "_contrib_box_nms": box_nms,
    "repeat": repeat,
    "slice_like": lambda node: node.emit("Slice", node.inputs[0], [0] * len(node.shape), node.shape),
}


def register_converters(nodes: list[dict[str, Any]], shapes: dict[str, Shape]) -> None:
    def shape_of(index: int) -> Shape:
        name = nodes[index]["name"]
        return next(shapes[key] for key in (name, f"{name}_output", f"{name}_output0") if key in shapes)

    def convert(source: dict[str, Any], **state: Any) -> list[onnx.NodeProto]:  # noqa: ANN401
        inputs = [state["outputs_lookup"][index][output].name for index, output, *_ in source["inputs"]]
        input_shapes = [shape_of(index) for index, *_ in source["inputs"]]
        name, attributes = source["name"], source.get("attrs", {})
        node = Node(name, attributes, inputs, input_shapes, shape_of(state["idx"]), state["initializer"])
        result = CONVERTERS[source["op"]](node)
        return [*node.emitted, onnx.helper.make_node("Identity", [result], [name], name)]

    for operator in CONVERTERS:
        MXNetGraph.register(operator, onnx.defs.onnx_opset_version())(convert)


def export(case: Case, path: Path) -> None:
    symbol, arguments, states = mx.model.load_checkpoint(str(case.model), 0)
    graph = json.loads(symbol.tojson())
    # Names may repeat, and shapes are looked up by them.
    for index, node in enumerate(graph["nodes"]):
        node["name"] = node["name"] if node["op"] == "null" else f"node{index}."
    symbol = mx.sym.load_json(json.dumps(graph))
    variables, internals = symbol.list_inputs(), symbol.get_internals()
    weights = {name: array for name, array in (arguments | states).items() if name in variables}
    # The exporter overlooks fix_gamma.
    for node in graph["nodes"]:
        if node["op"] == "BatchNorm" and node.get("attrs", {}).get("fix_gamma", "1").lower() in ("true", "1"):
            weights[graph["nodes"][node["inputs"][1][0]]["name"]][:] = 1
    inputs = {name: case.inputs[name] for name in variables if name in case.inputs}
    known = {name: array.shape for name, array in (inputs | weights).items()}
    register_converters(
        graph["nodes"], dict(zip(internals.list_outputs(), internals.infer_shape(**known)[1]))
    )

    draft = path.with_suffix(".draft")
    shapes, dtypes = zip(*((array.shape, array.dtype) for array in inputs.values()))
    mx.onnx.export_model(symbol, weights, list(shapes), list(dtypes), str(draft))
    model = onnx.load(draft, "protobuf")
    # The exporter declares weights as inputs too, and then no engine may treat them as constant.
    real_inputs = [declared for declared in model.graph.input if declared.name in inputs]
    model.graph.ClearField("input")
    model.graph.input.extend(real_inputs)
    order = [name.replace("_output", "") for name in symbol.list_outputs()]
    model.graph.output.sort(key=lambda output: order.index(output.name))
    onnx.save(model, draft, "protobuf")
    draft.rename(path)


if __name__ == "__main__":
    export(Case(Path(sys.argv[1])), Path(sys.argv[2]))
