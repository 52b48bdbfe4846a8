"""Records what transformers' Pillow processors make of two small photos. Needs transformers 5 and Pillow."""

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import transformers
from PIL import Image, ImageOps

FOLDER = Path(__file__).parent.parent / "resources" / "preprocessor"
HEIGHT_WIDTH = {"height": 3, "width": 4}
CASES: list[tuple[str, dict[str, Any]]] = [
    ("ViT", {"size": 3}),
    ("ViT", {"size": [2, 5], "resample": 0, "do_normalize": False}),
    ("ViT", {"size": HEIGHT_WIDTH, "resample": 1, "do_rescale": False, "image_mean": 100, "image_std": 50}),
    (
        "ViT",
        {"size": {"max_height": 5, "max_width": 4}, "rescale_factor": 0.01, "image_mean": [0.1, 0.2, 0.3]},
    ),
    ("DeiT", {"size": 6, "crop_size": 3}),
    ("DeiT", {"do_resize": False, "crop_size": HEIGHT_WIDTH}),
    ("Beit", {"size": 3}),
    ("Siglip", {"size": HEIGHT_WIDTH}),
    ("ConvNext", {"size": 4, "crop_pct": 0.7}),
    ("CLIP", {"size": 4, "crop_size": 3}),
    ("Bit", {"size": {"shortest_edge": 20}, "crop_size": HEIGHT_WIDTH}),
    ("MobileNetV1", {"size": 3, "do_center_crop": False}),
    ("MobileNetV2", {"size": 2, "crop_size": 5}),
    ("MobileViT", {"size": 4, "crop_size": 3}),
    ("Detr", {"size": 4, "max_size": 5}),
    ("Detr", {"size": {"shortest_edge": 3, "longest_edge": 9}}),
    ("RTDetr", {"size": HEIGHT_WIDTH}),
]


def save_photos() -> list[str]:
    wide = Image.fromarray(np.random.default_rng(1).integers(0, 256, (11, 17, 3), dtype=np.uint8))
    wide.save(FOLDER / "wide.png")
    exif = Image.Exif()
    exif[0x0112] = 6
    wide.save(FOLDER / "turned.png", exif=exif)
    return ["wide.png", "turned.png"]


def record(kind: str, settings: dict[str, Any], photos: list[str]) -> dict[str, Any]:
    config = {"image_processor_type": f"{kind}ImageProcessor", **settings}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "preprocessor_config.json").write_text(json.dumps(config))
        processor = getattr(transformers, f"{kind}ImageProcessorPil").from_pretrained(folder)
    level = processor.rescale_factor if processor.do_rescale else 1
    level /= np.min(processor.image_std) if processor.do_normalize else 1
    case = {"config": config, "level": round(float(level), 5)}
    for name in photos:
        values = processor(ImageOps.exif_transpose(Image.open(FOLDER / name)))["pixel_values"][0]
        case[name] = [round(float(value), 4) for value in np.ravel(values)]
    return case


if __name__ == "__main__":
    names = save_photos()
    lines = [json.dumps(record(kind, settings, names), separators=(",", ":")) for kind, settings in CASES]
    (FOLDER / "cases.jsonl").write_text("\n".join(lines) + "\n")
