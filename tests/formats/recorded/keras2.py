"""Records keras2.zip: the models of keras_models.py as Keras 2 saves them, with its predictions,
and as tf2onnx exports them.

That needs TensorFlow, which the tests do without. In an environment with tensorflow-cpu 2.15 and
tf2onnx, run `python -m tests.formats.recorded.keras2` from the project's folder.
"""

import tempfile
import zipfile
from pathlib import Path

import keras
import numpy as np
import tf2onnx

from tests.formats.keras_models import (
    EXPORTED,
    MODELS,
    input_shape,
    inputs_for,
    plain_text,
    predict,
    randomized,
)

assert keras.__version__.startswith("2.")
with tempfile.TemporaryDirectory() as folder:
    for name, make in {**MODELS, "plain_text": plain_text}.items():
        model = randomized(make(keras))
        for suffix in (".h5", ".keras") if name in MODELS else ():
            model.save(f"{folder}/{name}{suffix}")
        if name in EXPORTED:
            tf2onnx.convert.from_keras(model, output_path=f"{folder}/{name}.onnx")
        np.save(f"{folder}/{name}.npy", predict(model, inputs_for(name, input_shape(model))))
    with zipfile.ZipFile(Path(__file__).with_suffix(".zip"), "w", zipfile.ZIP_LZMA) as archive:
        for path in sorted(Path(folder).iterdir()):
            archive.write(path, path.name)
