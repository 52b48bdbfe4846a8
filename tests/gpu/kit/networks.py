"""ResNet-50, ViT-B/16 and DETR in plain PyTorch, with weights from a seed under the names that remx reads.

As a program, `networks.py FOLDER full|tiny` saves each as a model, with photos and their outputs on the CPU.
"""

from __future__ import annotations

import ctypes
import json
import math
import sys
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional

# PyTorch is not installed where the types are checked.
Tensor = Any
Outputs = dict[str, Tensor]

EPSILON = 1e-5
# Full branches would swamp the stream that they add to, until all photos gave one answer.
BRANCH_GAIN = 0.3


def seeded(name: str, shape: Sequence[int]) -> Tensor:
    """Values from -1 to 1."""
    return 2 * torch.rand(*shape, generator=torch.Generator().manual_seed(zlib.crc32(name.encode()))) - 1


class Layers:
    """Makes each weight when it is first used. If `is_tuned`, BatchNorm is folded and channels are last."""

    def __init__(self, device: str = "cpu", dtype: object = torch.float32, is_tuned: bool = False) -> None:
        self.device, self.dtype, self.is_tuned = device, dtype, is_tuned
        self.stored: dict[str, Tensor] = {}
        self.placed: dict[str, list[Tensor]] = {}

    def weight(self, name: str, shape: Sequence[int], spread: float, centre: float = 0) -> Tensor:
        self.stored[name] = centre + spread * seeded(name, shape)
        return self.stored[name]

    def place(self, tensor: Tensor) -> Tensor:
        is_image = self.is_tuned and tensor.dim() == 4
        layout = torch.channels_last if is_image else torch.contiguous_format
        return tensor.to(self.device).to(self.dtype, memory_format=layout)

    def once(self, name: str, make: Callable[[], list[Tensor]]) -> list[Tensor]:
        if name not in self.placed:
            self.placed[name] = [self.place(tensor) for tensor in make()]
        return self.placed[name]

    def table(self, name: str, *shape: int) -> Tensor:
        return self.once(name, lambda: [self.weight(name, shape, 1)])[0]

    def filters(self, name: str, shape: Sequence[int], gain: float) -> Tensor:
        return self.weight(f"{name}.weight", shape, gain * math.sqrt(3 / math.prod(shape[1:])))

    def linear(self, name: str, shape: Sequence[int], gain: float = 1) -> list[Tensor]:
        return [self.filters(name, shape, gain), self.weight(f"{name}.bias", shape[:1], 0.05)]

    def affine(self, name: str, width: int, gain: float = 1) -> list[Tensor]:
        scale = self.weight(f"{name}.weight", [width], 0.2 * gain, gain)
        return [scale, self.weight(f"{name}.bias", [width], 0.05)]

    def dense(self, name: str, x: Tensor, width: int, gain: float = 1) -> Tensor:
        return functional.linear(x, *self.once(name, lambda: self.linear(name, [width, x.shape[-1]], gain)))

    def tokens(self, name: str, x: Tensor, width: int, patch: int) -> Tensor:
        weights = self.once(name, lambda: self.linear(name, [width, x.shape[1], patch, patch]))
        return functional.conv2d(x, *weights, stride=patch).flatten(2).transpose(1, 2)

    def norm(self, name: str, x: Tensor) -> Tensor:
        weights = self.once(name, lambda: self.affine(name, x.shape[-1]))
        return functional.layer_norm(x, x.shape[-1:], *weights, eps=EPSILON)

    def unit(
        self, conv: str, norm: str, x: Tensor, width: int, side: int, stride: int = 1, gain: float = 1
    ) -> Tensor:
        """A convolution and its BatchNorm."""

        def make() -> list[Tensor]:
            filters = self.filters(conv, [width, x.shape[1], side, side], 1.2)
            mean = self.weight(f"{norm}.running_mean", [width], 0.05)
            variance = self.weight(f"{norm}.running_var", [width], 0.2, 1)
            scale, shift = self.affine(norm, width, gain)
            if not self.is_tuned:
                return [filters, mean, variance, scale, shift]
            factor = scale / (variance + EPSILON).sqrt()
            return [filters * factor.view(-1, 1, 1, 1), shift - mean * factor]

        filters, *rest = self.once(conv, make)
        if self.is_tuned:
            return functional.conv2d(x, filters, rest[0], stride, side // 2)
        return functional.batch_norm(functional.conv2d(x, filters, None, stride, side // 2), *rest)

    def attention(self, name: str, query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
        width = query.shape[-1]
        by_head = [
            self.dense(f"{name}.{part}_proj", x, width).unflatten(-1, (heads, -1)).transpose(1, 2)
            for part, x in [("q", query), ("k", key), ("v", value)]
        ]
        heard = functional.scaled_dot_product_attention(*by_head).transpose(1, 2).flatten(2)
        return self.dense(f"{name}.o_proj", heard, width, BRANCH_GAIN)

    def feed_forward(
        self, name: str, x: Tensor, width: int, activation: Callable[[Tensor], Tensor]
    ) -> Tensor:
        hidden = activation(self.dense(f"{name}.fc1", x, width))
        return self.dense(f"{name}.fc2", hidden, x.shape[-1], BRANCH_GAIN)


@dataclass(frozen=True)
class Network:
    config: dict[str, object]
    size: tuple[int, int]
    forward: Callable[[Layers, Tensor], Outputs]

    def photos(self, count: int) -> Tensor:
        """Three in turn: noise, over blotches on a colour of their own."""
        blotches = functional.interpolate(seeded("blotches", [3, 3, 4, 4]), self.size)
        colours = torch.tensor([[1.5, -1, -1], [-1, 1.5, -1], [-1, -1, 1.5]]).view(3, 3, 1, 1)
        photos = colours + blotches + 0.5 * seeded("noise", [3, 3, *self.size])
        return photos[torch.arange(count) % 3].contiguous()


def backbone(layers: Layers, root: str, x: Tensor, is_tiny: bool) -> Tensor:
    base, depths = (4, [1, 2]) if is_tiny else (64, [3, 4, 6, 3])
    x = functional.max_pool2d(layers.unit(f"{root}conv1", f"{root}bn1", x, base, 7, 2).relu_(), 3, 2, 1)
    for stage, depth in enumerate(depths):
        for block in range(depth):
            name, width = f"{root}layer{stage + 1}.{block}", base << stage
            stride = 2 if block == 0 and stage > 0 else 1
            y = layers.unit(f"{name}.conv1", f"{name}.bn1", x, width, 1).relu_()
            y = layers.unit(f"{name}.conv2", f"{name}.bn2", y, width, 3, stride).relu_()
            y = layers.unit(f"{name}.conv3", f"{name}.bn3", y, 4 * width, 1, gain=BRANCH_GAIN)
            if block == 0:
                x = layers.unit(f"{name}.downsample.0", f"{name}.downsample.1", x, 4 * width, 1, stride)
            x = y.add_(x).relu_()
    return x


def resnet50(is_tiny: bool) -> Network:
    def forward(layers: Layers, x: Tensor) -> Outputs:
        features = functional.adaptive_avg_pool2d(backbone(layers, "", x, is_tiny), 1).flatten(1)
        return {"logits": layers.dense("fc", features, 1000)}

    return Network({"architecture": "resnet50"}, (24, 24) if is_tiny else (224, 224), forward)


def vit(is_tiny: bool) -> Network:
    side, width, heads, depth = (32, 16, 2, 2) if is_tiny else (224, 768, 12, 12)

    def forward(layers: Layers, x: Tensor) -> Outputs:
        x = layers.tokens("embeddings.patch_embeddings.projection", x, width, 16)
        x = torch.cat([layers.table("embeddings.cls_token", 1, 1, width).expand(len(x), -1, -1), x], 1)
        x = x + layers.table("embeddings.position_embeddings", 1, x.shape[1], width)
        for name in (f"layers.{layer}" for layer in range(depth)):
            y = layers.norm(f"{name}.layernorm_before", x)
            x = x + layers.attention(f"{name}.attention", y, y, y, heads)
            y = layers.norm(f"{name}.layernorm_after", x)
            x = x + layers.feed_forward(f"{name}.mlp", y, 4 * width, functional.gelu)
        return {"logits": layers.dense("classifier", layers.norm("layernorm", x)[:, 0], 1000)}

    config = {"model_type": "vit", "num_hidden_layers": depth, "num_attention_heads": heads}
    return Network({**config, "layer_norm_eps": EPSILON}, (side, side), forward)


def position_code(rows: int, columns: int, width: int) -> Tensor:
    waves = torch.arange(width // 2)

    def along(cells: int) -> Tensor:
        turns = torch.arange(1, cells + 1, dtype=torch.float64)[:, None] / (cells + 1e-6)
        angles = math.tau * turns / 10_000 ** ((waves - waves % 2) / len(waves))
        return torch.where(waves % 2 == 0, angles.sin(), angles.cos())

    halves = [along(rows)[:, None].expand(-1, columns, -1), along(columns).expand(rows, -1, -1)]
    return torch.cat(halves, 2).flatten(0, 1)


def detr(is_tiny: bool) -> Network:
    width, heads, depth, count = (16, 2, 1, 5) if is_tiny else (256, 8, 6, 100)

    def attend(layers: Layers, name: str, x: Tensor, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        return layers.norm(f"{name}_layer_norm", x + layers.attention(name, query, key, value, heads))

    def think(layers: Layers, name: str, x: Tensor) -> Tensor:
        update = layers.feed_forward(name, x, 8 * width, functional.relu)
        return layers.norm(f"{name}.final_layer_norm", x + update)

    def forward(layers: Layers, x: Tensor) -> Outputs:
        features = backbone(layers, "model.backbone.model.", x, is_tiny)
        rows, columns = features.shape[2:]
        [places] = layers.once("places", lambda: [position_code(rows, columns, width)])
        memory = layers.tokens("model.input_projection", features, width, 1)
        for name in (f"model.encoder.layers.{layer}" for layer in range(depth)):
            placed = memory + places
            memory = think(layers, name, attend(layers, f"{name}.self_attn", memory, placed, placed, memory))
        queries, keys = layers.table("model.query_position_embeddings.weight", count, width), memory + places
        x = memory.new_zeros(len(memory), count, width)
        for name in (f"model.decoder.layers.{layer}" for layer in range(depth)):
            placed = x + queries
            x = attend(layers, f"{name}.self_attn", x, placed, placed, x)
            x = think(layers, name, attend(layers, f"{name}.encoder_attn", x, x + queries, keys, memory))
        x = hidden = layers.norm("model.decoder.layernorm", x)
        for layer in range(2):
            hidden = layers.dense(f"bbox_predictor.layers.{layer}", hidden, width).relu_()
        boxes = layers.dense("bbox_predictor.layers.2", hidden, 4).sigmoid()
        return {"logits": layers.dense("class_labels_classifier", x, 92), "pred_boxes": boxes}

    config: dict[str, object] = {"model_type": "detr", "backbone": "resnet50"}
    for half in ["encoder", "decoder"]:
        config |= {f"{half}_layers": depth, f"{half}_attention_heads": heads}
    return Network(config, (24, 32) if is_tiny else (800, 1066), forward)


NETWORKS = {"resnet50": resnet50, "vit-base": vit, "detr-resnet50": detr}


def save(file: Path, tensors: dict[str, Tensor]) -> None:
    """As float32 in the safetensors format, whose own package need not be installed."""
    header, contents, end = {}, [], 0
    for name, tensor in tensors.items():
        values = tensor.float().contiguous()
        contents.append(ctypes.string_at(values.data_ptr(), 4 * values.numel()))
        start, end = end, end + len(contents[-1])
        header[name] = {"dtype": "F32", "shape": list(values.shape), "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    file.write_bytes(b"".join([len(text).to_bytes(8, "little"), text, *contents]))


def main(folder: str, size: str) -> None:
    for name, build in NETWORKS.items():
        network, layers, place = build(size == "tiny"), Layers(), Path(folder, name)
        photos = network.photos(3)
        with torch.inference_mode():
            outputs = network.forward(layers, photos)
        place.mkdir(parents=True)
        (place / "config.json").write_text(json.dumps(network.config))
        save(place / "model.safetensors", layers.stored)
        save(place / "reference.safetensors", {"pixel_values": photos, **outputs})


if __name__ == "__main__":
    main(*sys.argv[1:])
