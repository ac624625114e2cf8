"""Records exports.zip: ONNX files from both of PyTorch's exporters and from Keras 3, with what the
exported models predict.

Exporting takes a minute, which the tests do not have. With torch and onnxscript installed, run
`KERAS_BACKEND=torch python -m tests.formats.recorded.exports` from the project's folder.
"""

import tempfile
import zipfile
from pathlib import Path

import keras
import numpy as np
import onnx
import torch
from torch import nn

from tests.formats import keras_models
from tests.formats.keras_models import inputs_for


class Table(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.LeakyReLU(), nn.Dropout())
        self.branch, self.last = nn.Linear(6, 6), nn.Linear(6, 1)

    def forward(self, x):
        x = self.stem((x - 1) / 2)
        return self.last(x + self.branch(x).tanh()).squeeze(-1).sigmoid()


class Image(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(2, 3, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.BatchNorm2d(3),
            nn.Conv2d(3, 2, 2, stride=(1, 2)), nn.AvgPool2d(2, 1, padding=1),
        )  # fmt: skip
        self.last = nn.Linear(30, 3)

    def forward(self, x):
        return self.last(self.features(x).view(x.size(0), -1)).softmax(1)


class Text(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens = nn.Embedding(5, 3)
        self.both = nn.LSTM(3, 2, batch_first=True, bidirectional=True)
        self.gru, self.last = nn.GRU(4, 3, batch_first=True), nn.Linear(6, 2)

    def forward(self, x):
        every, last = self.gru(self.both(self.tokens(x))[0])
        return self.last(torch.cat([every[:, 2], last[0]], 1))


def export_torch(folder, name, module, shape):
    x = torch.tensor(inputs_for(name, shape))
    x = x.long() if name == "text" else x
    with torch.no_grad():
        module(x)  # in training mode, which gives batch normalization its statistics
        expected = module.eval()(x).numpy()
    for way, options in {
        "script": {"dynamo": False, "dynamic_axes": {"x": {0: "rows"}}},
        "dynamo": {"dynamo": True},  # for the one row of its example only
    }.items():
        path = folder / f"{way}_{name}.onnx"
        torch.onnx.export(module, (x[:1],), path, input_names=["x"], **options)
        keep(path, expected)


def keep(path, expected):
    model = onnx.load(path)
    for part in (model, model.graph, *model.graph.node):  # these hold stack traces
        part.doc_string = ""
        del part.metadata_props[:]
    onnx.save(model, path)
    np.save(path.with_suffix(".npy"), expected)


torch.manual_seed(0)
with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    export_torch(folder, "table", Table(), (4,))
    export_torch(folder, "image", Image(), (2, 10, 8))
    export_torch(folder, "text", Text(), (6,))
    for name in ("binary", "residual"):
        model = keras_models.randomized(keras_models.MODELS[name](keras))
        expected = model.predict_on_batch(inputs_for(name, (4,)))
        model.export(str(path := folder / f"keras_{name}.onnx"), format="onnx")
        keep(path, expected)
    with zipfile.ZipFile(Path(__file__).with_suffix(".zip"), "w", zipfile.ZIP_LZMA) as archive:
        for path in sorted([*folder.glob("*.onnx"), *folder.glob("*.npy")]):
            archive.write(path, path.name)
