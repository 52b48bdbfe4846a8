"""Records what PyTorch gives for tiny copies of the built-in architectures.

A case holds the configuration, the names and shapes of the tensors as they are saved, and the outputs. The
weights and the photo follow from their names by `seeded`, which the test repeats.
"""

import json
import math
import tempfile
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import timm
import torch
import transformers as tf
from safetensors.torch import load_file, save_file

HERE = Path(__file__).parent


def seeded(name: str, shape: Sequence[int]) -> torch.Tensor:
    places = torch.arange(math.prod(shape), dtype=torch.int64)
    state = (places * 2654435761 + zlib.adler32(name.encode())) % 2**32
    for _ in range(2):
        state = (state ^ (state >> 16)) * 73244475 % 2**32
    values = ((state >> 8).float() / 2**23 - 1).reshape(tuple(shape))
    if len(shape) < 2:
        return values * 0.25 + (0 if name.endswith(("bias", "mean")) else 1)
    return values if name == "pixel_values" else values * math.sqrt(3 / math.prod(shape[1:]))


def record(
    name: str, config: dict[str, Any], tensors: dict[str, Any], photo: list[int], outputs: dict[str, Any]
) -> None:
    case = {
        "config": config,
        "tensors": {key: list(tensor.shape) for key, tensor in tensors.items()},
        "photo": photo,
        "outputs": {
            key: [float(f"{x:.6g}") for x in value.flatten().tolist()] for key, value in outputs.items()
        },
    }
    (HERE / f"{name}.json").write_text(json.dumps(case, separators=(",", ":")) + "\n")


def reseeded(tensors: dict[str, Any]) -> dict[str, Any]:
    def keeps(key: str, tensor: torch.Tensor) -> bool:
        return not tensor.is_floating_point() or "n_points_scale" in key

    return {
        key: tensor if keeps(key, tensor) else seeded(key, tensor.shape) for key, tensor in tensors.items()
    }


def of_transformers(
    name: str,
    kind: type[tf.PreTrainedModel],
    config: tf.PreTrainedConfig,
    photo: list[int],
    outputs: list[str],
    **saving: bool,
) -> None:
    with tempfile.TemporaryDirectory() as folder:
        kind(config).save_pretrained(folder, **saving)
        tensors = reseeded(load_file(f"{folder}/model.safetensors"))
        save_file(tensors, f"{folder}/model.safetensors", {"format": "pt"})
        answer = kind.from_pretrained(folder).eval()(seeded("pixel_values", photo))
        saved = json.loads(Path(folder, "config.json").read_text())
    record(name, saved, tensors, photo, {output: answer[output] for output in outputs})


def of_timm(name: str, architecture: str, block: Callable[..., Any], **options: object) -> None:
    model = timm.models.ResNet(block, (1, 2, 1, 1), num_classes=5, channels=(8, 8, 16, 16), **options)
    tensors, photo = reseeded(model.state_dict()), [2, 3, 45, 38]
    model.load_state_dict(tensors)
    record(
        name,
        {"architecture": architecture},
        tensors,
        photo,
        {"logits": model.eval()(seeded("pixel_values", photo))},
    )


def main() -> None:
    torch.set_grad_enabled(False)
    found = ["logits", "pred_boxes"]
    resnet: dict[str, Any] = {"embedding_size": 8, "hidden_sizes": [8, 16, 24, 32], "depths": [1, 2, 1, 1]}
    detr: dict[str, Any] = {"d_model": 16, "num_queries": 5, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8}
    detr |= {
        "encoder_layers": 1,
        "decoder_layers": 2,
        "encoder_attention_heads": 2,
        "decoder_attention_heads": 4,
    }
    backbone = tf.ResNetConfig(**resnet, out_features=["stage4"])
    config: Any = tf.DetrConfig(backbone_config=backbone, **detr)
    of_transformers(
        "detr", tf.DetrForObjectDetection, config, [2, 3, 70, 100], found, save_original_format=False
    )
    config = tf.DetrConfig(backbone="resnet18", dilation=True, num_labels=3, **detr)
    of_transformers("detr-dilated", tf.DetrForObjectDetection, config, [1, 3, 40, 33], found)

    detr |= {"encoder_hidden_dim": 16, "encoder_in_channels": [16, 24, 32], "decoder_in_channels": [16] * 3}
    backbone = tf.RTDetrResNetConfig(**resnet, out_indices=[2, 3, 4])
    config = tf.RTDetrConfig(backbone_config=backbone, num_labels=3, **detr)
    of_transformers("rt-detr", tf.RTDetrForObjectDetection, config, [2, 3, 64, 96], found)
    backbone = tf.RTDetrResNetConfig(**resnet, layer_type="basic", out_indices=[2, 3, 4])
    config = tf.RTDetrV2Config(
        backbone_config=backbone, hidden_expansion=0.5, decoder_offset_scale=0.8, **detr
    )
    of_transformers("rt-detr-v2", tf.RTDetrV2ForObjectDetection, config, [1, 3, 64, 64], found)

    config = tf.ResNetConfig(**resnet, num_labels=5, downsample_in_bottleneck=True)
    of_transformers("resnet", tf.ResNetForImageClassification, config, [2, 3, 45, 38], ["logits"])
    of_timm("timm-resnet", "resnet18", timm.models.resnet.BasicBlock)
    deep: dict[str, Any] = {
        "stem_type": "deep",
        "stem_width": 8,
        "avg_down": True,
        "cardinality": 4,
        "base_width": 16,
    }
    of_timm("timm-resnext", "resnext50d_32x4d", timm.models.resnet.Bottleneck, **deep)

    vit: dict[str, Any] = {"hidden_size": 12, "num_hidden_layers": 2, "num_attention_heads": 3}
    vit |= {"image_size": 12, "patch_size": 4}
    features = ["last_hidden_state", "pooler_output"]
    config = tf.ViTConfig(**vit, intermediate_size=16, num_labels=5)
    of_transformers("vit", tf.ViTForImageClassification, config, [2, 3, 12, 12], ["logits"])
    of_transformers("vit-bare", tf.ViTModel, config, [1, 3, 12, 12], features, save_original_format=False)
    of_transformers("dinov2", tf.Dinov2Model, tf.Dinov2Config(**vit), [1, 3, 9, 21], features)
    config = tf.Dinov2Config(**vit, use_swiglu_ffn=True, num_labels=5)
    of_transformers("dinov2-gated", tf.Dinov2ForImageClassification, config, [2, 3, 12, 12], ["logits"])


if __name__ == "__main__":
    main()
