"""Makes a Keras file for a plain stack of dense layers."""

import io
import json
from collections.abc import Sequence

import h5py
import numpy as np

from butfor._core.graph.graph import Tensor


def dense_network_file(layers: Sequence[tuple[Tensor, Tensor, str]]) -> bytes:
    """Return the content of an .h5 file, from each layer's weights, bias and activation."""
    names = [f"dense_{number}" for number in range(1, len(layers) + 1)]
    entry = {"name": "input", "batch_input_shape": [None, len(layers[0][0])], "dtype": "float32"}
    described = [{"class_name": "InputLayer", "config": entry}]
    content = io.BytesIO()
    with h5py.File(content, "w") as file:
        groups = file.create_group("model_weights")
        groups.attrs["layer_names"] = names
        for name, (weights, bias, activation) in zip(names, layers, strict=True):
            config = {"name": name, "units": len(bias), "activation": activation}
            described.append({"class_name": "Dense", "config": config})
            arrays = {f"{name}/kernel:0": weights, f"{name}/bias:0": bias}
            group = groups.create_group(name)
            group.attrs["weight_names"] = list(arrays)
            for key, array in arrays.items():
                group[key] = np.asarray(array, np.float32)
        model = {"class_name": "Sequential", "config": {"name": "network", "layers": described}}
        file.attrs["model_config"] = json.dumps(model)
        for node in (file, groups):
            node.attrs.update({"keras_version": "2.15.0", "backend": "tensorflow"})
    return content.getvalue()
