"""Writes ../resources/eval-case.json: seeded annotations and detections, and their figures by pycocotools.

Needs pycocotools. A detection is a row of six bytes: its class, then its score and corners in 256ths.
"""

import copy
import json
import random
from pathlib import Path
from typing import Any

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

# The model's classes, in its order. The set numbers them otherwise, and has one more.
CLASSES = {"red": 7, "green": 3, "blue": 12}
CATEGORIES = {"green": 3, "red": 7, "blue": 12, "unused": 20}
WIDTH, HEIGHT = 512, 256
rng = random.Random(5)


def corners() -> list[int]:
    # A coarse grid gives overlaps that lie exactly on a threshold.
    left, top = rng.randrange(0, 160, 8), rng.randrange(0, 160, 8)
    return [left, top, left + rng.randrange(16, 88, 8), top + rng.randrange(16, 88, 8)]


def bbox(edges: list[int]) -> list[int]:
    x, y = WIDTH // 256, HEIGHT // 256
    return [edges[0] * x, edges[1] * y, (edges[2] - edges[0]) * x, (edges[3] - edges[1]) * y]


def score() -> int:
    return rng.randrange(1, 256, 12)


def main() -> None:
    ids = list(CLASSES.values())
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    rows: dict[str, list[list[int]]] = {}
    for index, image_id in enumerate(rng.sample(range(1, 500), 16)):
        name = f"{index}.png"
        images.append({"id": image_id, "file_name": name, "width": WIDTH, "height": HEIGHT})
        found = [[rng.randrange(3), score(), *corners()] for _ in range(2)]
        for _ in range(0 if index % 6 == 5 else 4):
            kind, edges, crowd = rng.randrange(3), corners(), int(rng.random() < 0.2)
            box = bbox(edges)
            own = {"id": len(annotations) + 1, "image_id": image_id, "category_id": ids[kind]}
            annotations.append({**own, "bbox": box, "area": box[2] * box[3], "iscrowd": crowd})
            for _ in range(rng.randrange(3)):
                found.append([kind, score(), *(max(0, edge + rng.choice([-4, 0, 0, 4])) for edge in edges)])
            if crowd:
                found.append([kind, score(), edges[0], edges[1], edges[0] + 8, edges[1] + 8])
        if index == 0:
            # These push the true ones of their class past the limit of 100.
            found += [[found[-1][0], 254, 0, 0, 2, 2]] * 100
        rows[name] = [] if index == 7 else found

    categories = [{"id": number, "name": name} for name, number in CATEGORIES.items()]
    dataset = {"info": {}, "images": images, "annotations": annotations, "categories": categories}
    truth = COCO()
    truth.dataset = copy.deepcopy(dataset)
    truth.createIndex()
    results = [
        {"image_id": image["id"], "category_id": ids[row[0]], "score": row[1] / 256, "bbox": bbox(row[2:])}
        for image in images
        for row in rows[image["file_name"]]
    ]
    evaluation = COCOeval(truth, truth.loadRes(results), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    precision = evaluation.eval["precision"][:, :, :, 0, -1]
    expected = dict(zip(["mAP", "mAP50", "mAP75"], evaluation.stats))
    expected |= {name: precision[:, :, at].mean() for at, name in enumerate(CATEGORIES) if name in CLASSES}
    case = {"expected": expected, "dataset": dataset, "rows": rows}
    target = Path(__file__).parents[1] / "resources" / "eval-case.json"
    target.write_text(json.dumps(case, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
