"""Records graphs.jsonl and arrays.params: what MXNet 1.9.1 exports and computes under npx.set_np()."""

from __future__ import annotations

import json
import re
import tempfile
from pathlib import Path
from types import ModuleType

import mxnet as mx
import numpy
from mxnet import gluon, npx
from mxnet.gluon import nn, rnn

HERE = Path(__file__).parent

# Each is the body of a custom block, over the arrays of `operands`.
EXPRESSIONS = """
x + v; x - v; x * v; x / v; x % v; p ** v; np.maximum(x, v); np.minimum(x, v); np.hypot(x, v); x * s; x + 2
2 - x; x * 0.5; x / 4; 3 / x; x % 0.7; 2 % p; p ** 1.5; 2 ** x; np.maximum(x, 0); np.minimum(x, 0.1); h + x
x * d; i * v; v - i; x * (x > 0); i + i; i / (i + 9); i / 2; 7 / (i + 9); i * 0.5; i + 1; i % 3; i / v; i + j
u + i; u / 255; (x > 0) + 1; (x > 0) * 0.5; (x > 0) * i; (x > 0) * (x < 1); (x > 0) + (x < 1); h * 2; x > v
x >= 0.5; x < v; x <= 0; i == 1; i != i; i > 0.5; i == 1.5; u > -1; (x > 0) == 1; np.logical_not(i)
np.bitwise_and(i, i + 1); np.bitwise_or(i, 4); np.bitwise_xor(i, 3); np.invert(i); np.invert(u)
np.invert(x > 0); np.arctan2(x, v); np.arctan2(x, -1); np.arctan2(0, x); np.copysign(v, x); -v; np.abs(v)
np.sign(v); np.square(i); np.reciprocal(v); np.sqrt(p); np.cbrt(v); np.exp(v); np.expm1(v); np.log(p)
np.log2(p); np.log10(p); np.log1p(p); np.sin(v); np.cos(v); np.tan(v); np.sinh(v); np.cosh(v); np.tanh(v)
np.arcsin(v / 4); np.arccos(v / 4); np.arctan(v); np.arcsinh(v); np.arccosh(p + 1); np.arctanh(v / 4)
np.degrees(v); np.radians(v); np.ceil(v); np.floor(v); np.trunc(v); np.fix(v); np.rint(n); np.around(n)
np.around(v, 1); np.sqrt(u); np.isnan(n); np.isinf(n); np.isposinf(n); np.isneginf(n); np.isfinite(n)
np.nan_to_num(n); np.nan_to_num(n, nan=1, posinf=2); npx.relu(v); npx.sigmoid(v); npx.erf(v); npx.softmax(m)
npx.log_softmax(m, axis=0); np.clip(v, -0.5, 0.5); np.clip(v, 0, None); x.sum()
x.sum(axis=(0, -1), keepdims=True); x.sum(axis=()); i.sum(); u.sum(); (x > 0).sum(); u.sum(dtype="int32")
s.sum(); x.mean(); x.mean(axis=1); i.mean(); (x > 0).mean(); h.mean(); x.max(); x.min(axis=-1); x.prod(axis=0)
x / x.max(); x.std(); x.var(axis=1, ddof=1, keepdims=True); i.std(); np.all(x > 0, axis=0); np.any(i)
np.average(x, axis=2, weights=v); np.average(m); x.argmax(); x.argmin(axis=1); x.cumsum()
np.cumsum(i, axis=0); np.cumsum(u); np.diff(m); np.diff(m, 2, 0); np.linalg.norm(m)
np.linalg.norm(x, axis=-1, keepdims=True); np.linalg.norm(v, 1); np.linalg.norm(m, 3, 1)
np.linalg.norm(m, "inf", 0); np.linalg.norm(m, 1, (0, 1)); np.linalg.norm(m, "fro")
np.linalg.norm(m, "-inf", (0, 1)); np.sort(m); np.argsort(m); npx.topk(m, k=2); npx.pick(m.T, i)
npx.one_hot(i, 3); npx.arange_like(x, axis=1); np.dot(m, v); np.dot(v, v); np.dot(x, m.T)
np.dot(m, x.swapaxes(1, 2)); np.dot(s, v); np.matmul(x, m.T); np.matmul(v, v); np.tensordot(x, m)
np.tensordot(x, m, ((2,), (1,))); np.tensordot(v, v, 0); np.inner(m, m); np.outer(v, v); np.vdot(m, m)
np.einsum("bij,kj->bik", x, m); np.einsum("...j,j", x, v); np.einsum("i,i", v, v)
npx.batch_dot(x, x, transpose_b=True); x.reshape(-1, 4); x.reshape(6, 2, 2); s.reshape(1); x.flatten()
npx.batch_flatten(x); npx.reshape_like(x.reshape(-1), x); npx.reshape(x, (-2, -1)); npx.reshape(x, (-5, -2))
npx.reshape(x, (-2, -2, -6, -1, 2)); npx.reshape(x, (-1, -2), reverse=True)
npx.reshape(np.expand_dims(x, 0), (-3, -4)); npx.reshape(x, (-6, 1, 2, -4)); x.T; x.transpose(1, 0, 2)
np.transpose(x, (0, -1, 1)); np.moveaxis(x, 0, -1); np.moveaxis(x, (0, 1), (2, 0)); np.copy(v)
np.expand_dims(s, 0); np.squeeze(x.sum(keepdims=True)); np.squeeze(np.expand_dims(m, 1), 1)
np.broadcast_to(v, (2, 4)); np.concatenate([m, m]); np.concatenate([m, m], -1); np.concatenate([m, v], None)
np.stack([v, v], -1); np.stack([s, s]); np.vstack([v, m]); np.hstack([v, v]); np.hstack([m, m])
np.dstack([m, m]); np.column_stack([v, m.T]); np.append(v, v); np.split(m, 2, 1); np.split(m, [1, 2])
np.array_split(m, 3, 1); np.hsplit(m, 2); np.vsplit(m, 3); np.dsplit(x, [1]); np.tile(v, (2, 1))
np.tile(m, 2); np.repeat(m, 2, 1); np.repeat(v, 2); np.flip(m); np.flip(m, 1); np.rot90(m); np.rot90(m, -1)
np.roll(m, 1); np.roll(m, (1, -1), (0, 1)); np.tril(m); np.tril(x, -1); np.diag(v, 1); np.diag(m)
np.diagonal(x, 1, 1, 2); np.trace(m); np.pad(m, ((1, 0), (0, 2)), mode="constant", constant_values=3)
np.pad(m, ((1, 1), (2, 0)), mode="edge"); np.pad(m, ((1, 2), (2, 1)), mode="reflect")
np.pad(m, ((1, 2), (2, 1)), mode="symmetric"); np.pad(m, ((1, 2), (0, 1)), mode="maximum")
np.pad(m, ((1, 0), (1, 1)), mode="minimum"); np.pad(v, (1, 2), mode="constant"); np.where(x > 0, x, v)
np.where(v > 0, v, 0); np.where(i, 2, v); np.where(v > 0, 1, -1); np.take(m, i, 1, "wrap")
np.take(m, i, mode="clip"); x[1]; v[2]; x[0:1]; x[:, 1]; x[:, 1:, ::2]; x[1, :, -1]; x[:, ::-1]
npx.slice(m, (1, None), (3, 2)); npx.nonzero(i); np.zeros((2, 1)) + v; np.ones((), dtype="int32") + i
np.full((4,), 2.5) * v; np.zeros_like(i); np.full_like(v, 3, dtype="int32"); np.arange(4) + v
np.arange(1, 3, 0.5) + v; np.linspace(0, 1, 4) + v; np.eye(3, 4, 1) * m; np.identity(4) * v; x.astype("int32")
np.diagflat(v, -1); np.around(v * 99, -1); np.atleast_1d(s); np.atleast_2d(v); np.atleast_3d(m)
np.zeros((0, 4)).sum(axis=0) + v; x.mean() * 2 + x.std(); np.maximum(x.sum(), 0); np.minimum(s, v)
np.clip(s, 0, 1); s.astype("float64"); np.tile(s, 2); np.repeat(s, 2); np.take(m, i[0]); np.take(m, i, 0)
np.full((), 2) * s; np.sort(m, None); np.hypot(v, 2); np.linalg.det(m[:, :3]); np.linalg.inv(m[:, :3]); s.T
npx.shape_array(x)[0]; npx.topk(v, ret_typ="both"); npx.pick(v, i[0]); npx.one_hot(i[0], 3); np.cumsum(s)
np.cumsum(x > 0); np.cumsum(u, dtype="float32"); np.tile(v, 0); np.repeat(m, 2, -1); np.split(v, [1, 1])
npx.gather_nd(m, i.reshape(2, 2)); npx.batch_flatten(v); x.swapaxes(-1, 0); np.expand_dims(m, -1)
npx.softmax(v, temperature=2); np.tril(v)
"""


class Expression(gluon.HybridBlock):  # type: ignore[misc]
    def __init__(self, text: str, names: list[str]) -> None:
        super().__init__()
        self.text, self.names = text, names

    def hybrid_forward(self, F: ModuleType, *arrays: mx.sym.Symbol) -> mx.sym.Symbol:
        return eval(self.text, {"np": F.np, "npx": F.npx, **dict(zip(self.names, arrays))})


def operands() -> dict[str, numpy.ndarray]:
    random = numpy.random.RandomState(0)
    shapes = {"x": (2, 3, 4), "m": (3, 4), "v": (4,), "s": (), "photo": (1, 2, 6, 6)}
    arrays = {name: random.uniform(-2, 2, shape).astype("float32") for name, shape in shapes.items()}
    return {
        **arrays,
        "p": numpy.abs(arrays["v"]),
        "h": arrays["v"].astype("float16"),
        "d": arrays["v"].astype("float64"),
        "n": numpy.array([numpy.nan, numpy.inf, -numpy.inf, 0.5, 1.5, -2.5], "float32"),
        "i": numpy.array([2, 0, 1, 1], "int32"),
        "j": numpy.array([5], "int64"),
        "u": numpy.array([200, 100, 7, 0], "uint8"),
    }


def chain(*layers: gluon.HybridBlock) -> gluon.HybridBlock:
    network = nn.HybridSequential()
    network.add(*layers)
    return network


class Recurrent(gluon.HybridBlock):  # type: ignore[misc]
    """A layer or a cell that starts from states of zeros."""

    def __init__(self, layer: gluon.HybridBlock, state_shape: tuple[int, ...], states: int) -> None:
        super().__init__()
        self.layer, self.state_shape, self.states = layer, state_shape, states

    def hybrid_forward(self, F: ModuleType, x: mx.sym.Symbol) -> mx.sym.Symbol:
        return self.layer(x, [F.np.zeros(self.state_shape) for _ in range(self.states)])[0]


def networks() -> dict[str, tuple[str, gluon.HybridBlock]]:
    residual = gluon.model_zoo.vision.BasicBlockV1(2, 1, in_channels=2)
    activations = [nn.LeakyReLU(0.1), nn.PReLU(), nn.ELU(), nn.SELU(), nn.GELU(), nn.Swish()]
    return {
        "residual": (
            "photo",
            chain(residual, nn.MaxPool2D(), nn.GlobalAvgPool2D(), nn.Flatten(), nn.Dense(3)),
        ),
        "activations": (
            "x",
            chain(*activations, nn.Dropout(0.5), nn.LayerNorm(), nn.Dense(2, flatten=False)),
        ),
        "upsampling": ("photo", chain(nn.AvgPool2D(), nn.Conv2DTranspose(1, 2, activation="tanh"))),
        "embedding": ("i", nn.Embedding(3, 2)),
        "lstm": ("x", Recurrent(rnn.LSTM(2, bidirectional=True, input_size=4), (2, 3, 2), 2)),
        "gru": ("x", Recurrent(rnn.GRU(2, 2, layout="NTC", input_size=4), (2, 2, 2), 1)),
        "rnn": ("x", Recurrent(rnn.RNN(2, input_size=4), (1, 3, 2), 1)),
    }


def record(label: str, block: gluon.HybridBlock, names: list[str], arrays: dict[str, mx.np.ndarray]) -> str:
    """Adds the block's weights and results to `arrays`, and gives its line of graphs.jsonl."""
    block.initialize(mx.init.Uniform(0.5))
    block.hybridize()
    results = block(*[arrays[name] for name in names])
    npx.waitall()
    with tempfile.TemporaryDirectory() as folder:
        block.export(f"{folder}/block")
        graph = json.loads(Path(folder, "block-symbol.json").read_text())
    arrays.update({name: weight.data() for name, weight in block.collect_params().items()})
    for index, result in enumerate(results if isinstance(results, (list, tuple)) else [results]):
        arrays[f"{label}#{index}"] = result
    variables = sorted(node["name"] for node in graph["nodes"] if re.fullmatch(r"data\d*", node["name"]))
    del graph["node_row_ptr"], graph["arg_nodes"]
    line = {"label": label, "inputs": dict(zip(variables, names)), "symbol": graph}
    return json.dumps(line, separators=(",", ":"))


def main() -> None:
    npx.set_np()
    mx.random.seed(0)
    given = operands()
    arrays = {name: mx.np.array(array, dtype=array.dtype) for name, array in given.items()}
    lines = [record(label, block, [name], arrays) for label, (name, block) in networks().items()]
    for text in EXPRESSIONS.strip().replace("\n", "; ").split("; "):
        names = [name for name in compile(text, "", "eval").co_names if name in given]
        lines.append(record(text, Expression(text, names), names, arrays))
    (HERE / "graphs.jsonl").write_text("\n".join(lines) + "\n")
    npx.save(str(HERE / "arrays.params"), arrays)


if __name__ == "__main__":
    main()
