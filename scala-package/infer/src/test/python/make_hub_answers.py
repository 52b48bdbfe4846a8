"""Records what transformers and timm answer for HubModelsSlowSuite. Arguments: the photos to answer for."""

import json
import sys
from pathlib import Path
from typing import Any

import timm
import torch
import transformers
from PIL import Image
from timm.data import ImageNetInfo, create_transform, resolve_model_data_config

ANSWERS = Path(__file__).parent.parent / "resources" / "hub-answers.json"


def classes_of_transformers(name: str, photos: list[Image.Image]) -> list[Any]:
    return list(transformers.pipeline("image-classification", name)(photos))


def classes_of_timm(name: str, photos: list[Image.Image]) -> list[Any]:
    model = timm.create_model(f"hf-hub:{name}", pretrained=True).eval()
    transform = create_transform(**resolve_model_data_config(model))
    best = model(torch.stack([transform(photo) for photo in photos])).softmax(1).topk(5)
    describe = ImageNetInfo().index_to_description
    return [
        [{"label": describe(index), "score": score} for index, score in zip(indices, scores, strict=True)]
        for indices, scores in zip(best.indices.tolist(), best.values.tolist(), strict=True)
    ]


def embeddings(name: str, photos: list[Image.Image]) -> list[Any]:
    inputs = transformers.AutoImageProcessor.from_pretrained(name)(photos, return_tensors="pt")
    pooled = transformers.AutoModel.from_pretrained(name)(**inputs).pooler_output
    return [[round(value, 3) for value in vector] for vector in pooled.tolist()]


def main() -> None:
    torch.set_grad_enabled(False)
    files = [Path(argument) for argument in sys.argv[1:]]
    photos = [Image.open(file).convert("RGB") for file in files]
    recorders = {
        "google/vit-base-patch16-224": classes_of_transformers,
        "microsoft/resnet-50": classes_of_transformers,
        "timm/resnet18.a1_in1k": classes_of_timm,
        "facebook/dinov2-small": embeddings,
    }
    names = [file.name for file in files]
    answers = {
        name: dict(zip(names, record(name, photos), strict=True)) for name, record in recorders.items()
    }
    ANSWERS.write_text(json.dumps(answers, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
