"""Writes case folders for classifiers of MXNet's model zoo, with seeded weights and MXNet's outputs."""

import json
import sys
from pathlib import Path

import mxnet as mx

SIDES = {"resnet18_v1": 224, "resnet50_v1": 224, "mobilenetv2_1.0": 224, "vgg16": 224, "inceptionv3": 299}


def write_case(name: str, side: int, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    mx.random.seed(1)
    network = mx.gluon.model_zoo.vision.get_model(name)
    network.initialize(mx.init.Xavier(factor_type="in", magnitude=4))
    network.hybridize()
    data = mx.nd.random.uniform(-1, 1, (1, 3, side, side))
    scores = network(data)
    network.export(str(folder / "model"))
    mx.nd.save(str(folder / "inputs.params"), {"data": data})
    mx.nd.save(str(folder / "expected.params"), [scores])
    # Untrained scores have no natural scale, so the tolerance follows the largest.
    tolerance = {"compare": "all", "rtol": 1e-3, "atol": 1e-4 * float(scores.abs().max().asscalar())}
    (folder / "case.json").write_text(json.dumps(tolerance))


if __name__ == "__main__":
    for model, input_side in SIDES.items():
        write_case(model, input_side, Path(sys.argv[1]) / model)
