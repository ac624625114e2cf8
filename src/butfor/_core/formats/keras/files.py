"""The two containers of a Keras model: one HDF5 file, or a zip of JSON and HDF5."""

import io
import json
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

import h5py
import numpy as np

from butfor._core.errors import InputError, UnsupportedError
from butfor._core.formats.keras.hdf5 import MAX_WEIGHT_BYTES, SIGNATURE, datasets, open_hdf5, text
from butfor._core.formats.keras.layer import MODELS, RECURRENT, Json, Layer, parse_layer
from butfor._core.formats.keras.settings import NEWEST_KNOWN, unknown_settings
from butfor._core.formats.releases import Origin, release_of
from butfor._core.formats.training import are_readable
from butfor._core.graph.graph import Tensor

MAX_CONFIG_BYTES = 16 * 2**20

CONFIG, METADATA, WEIGHTS = "config.json", "metadata.json", "model.weights.h5"

Slot = tuple[Layer, str]  # one array of weights: its layer and its role


@dataclass(frozen=True, eq=False)
class Saved:
    """A Keras file, parsed."""

    model: Layer
    release: str  # of the Keras that wrote it
    hdf5: bytes  # the whole of an .h5 file, or the weights of a .keras one
    zipped: bool
    compiled: Any = None  # the arguments of compile, as JSON

    @property
    def version(self) -> int:
        return 2 if self.release.startswith(("1.", "2")) else 3

    @property
    def origin(self) -> Origin:
        unknown = tuple(dict.fromkeys(unknown_settings(self.model)))
        return Origin("Keras", release_of(self.release), NEWEST_KNOWN, unknown)

    @property
    def suffix(self) -> str:
        return ".keras" if self.zipped else ".h5"


def parse_file(content: bytes) -> Saved:
    """Go by the content and not the name, since Keras 2 saved HDF5 under the name .keras too."""
    if content.startswith(SIGNATURE):
        return _parse_hdf5(content)
    if content.startswith(b"PK"):
        return _parse_zip(content)
    raise InputError(
        "is not a Keras file: it is neither HDF5 nor a zip." if content else "is empty."
    )


def _parse_hdf5(content: bytes) -> Saved:
    with open_hdf5(content) as file:
        if "model_config" not in file.attrs:
            raise InputError(
                "holds no description of a model. If it holds only weights, save the whole model "
                'with model.save("model.keras").'
            )
        model = parse_layer(json.loads(text(file.attrs["model_config"])))
        compiled = None
        with suppress(ValueError):  # a damaged one takes nothing from the model
            compiled = json.loads(text(file.attrs.get("training_config", "")))
        return Saved(model, text(file.attrs.get("keras_version", "2")), content, False, compiled)


def _parse_zip(content: bytes) -> Saved:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            config = json.loads(_member(archive, CONFIG, MAX_CONFIG_BYTES))
            metadata = json.loads(_member(archive, METADATA, MAX_CONFIG_BYTES))
            weights = _member(archive, WEIGHTS, MAX_WEIGHT_BYTES)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
        raise InputError(
            "is cut short or damaged, and cannot be read as a zip. Copy or save it again."
        ) from error
    with open_hdf5(weights):  # checked now, because Keras itself may be given it later
        release = str(metadata["keras_version"])
        return Saved(parse_layer(config), release, weights, True, config.get("compile_config"))


def _member(archive: zipfile.ZipFile, name: str, limit: int) -> bytes:
    if name not in archive.namelist():
        raise InputError(f"is a zip with no {name}, so it is not a Keras model.")
    info = archive.getinfo(name)
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError(f"its {name} is compressed in a way that Keras does not use.")
    if info.file_size > limit:
        raise InputError(f"its {name} unpacks to more than the limit of {limit // 2**20:,} MB.")
    with archive.open(info) as member:
        return member.read(info.file_size)  # a size that was understated ends in a bad checksum


def zip_file(config: Json, metadata: Json, weights: bytes) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        texts = {METADATA: json.dumps(metadata).encode(), CONFIG: json.dumps(config).encode()}
        for name, part in (texts | {WEIGHTS: weights}).items():
            archive.writestr(zipfile.ZipInfo(name), part)  # undated, so that the bytes repeat
    return content.getvalue()


def read_weights(saved: Saved) -> None:
    """Give each layer its weights. Every layer must be of a kind whose roles are known."""
    with open_hdf5(saved.hdf5) as file:
        (_read_zipped_weights if saved.zipped else _read_hdf5_weights)(saved, file)


def _read_hdf5_weights(saved: Saved, file: h5py.File) -> None:
    for top in saved.model.layers:
        slots = hdf5_slots(top, saved.version)
        group = file["model_weights"].get(top.name)
        names = [] if group is None else [*map(text, group.attrs.get("weight_names", []))]
        if len(names) != len(slots):
            raise InputError(
                f"layer {top.name!r} needs {len(slots)} arrays of weights, but has {len(names)}."
            )
        # Keras goes by order alone. A weight that was frozen by itself is stored out of that order.
        wanted = [[layer.name, role] for layer, role in slots]
        found = [name.partition(":")[0].split("/")[-2:] for name in names]
        if found != wanted and sorted(found) == sorted(wanted):
            raise InputError(
                f"layer {top.name!r} has its weights in another order than Keras would load them "
                'in. Save the model with model.save("model.keras").'
            )
        for (layer, role), name in zip(slots, names, strict=True):
            layer.weights[role] = _numbers(group[name], layer)
    for layer in saved.model.walk():
        if layer.adapters:  # in a .keras file, Keras has done this already
            first, second = (layer.weights.pop(role) for role in layer.adapters)
            rank = layer.config["lora_rank"]
            scale = (layer.config.get("lora_alpha") or rank) / rank
            layer.weights[layer.roles[0]] += scale * (first @ second)


def hdf5_slots(top: Layer, version: int) -> list[Slot]:
    """List the weights of a layer and those within it as an .h5 file does: trainable ones first."""
    if version == 2:
        return list(chain(*_by_training_in_keras_2(top)))
    # Keras 3 asks the outermost layer, and then each weight's own. It skips any in between.
    slots = [(layer, role) for layer in top.walk() for role in (*layer.roles, *layer.adapters)]
    return sorted(slots, key=lambda slot: not (top.trainable and slot[0].trains(slot[1])))


def _by_training_in_keras_2(layer: Layer) -> tuple[list[Slot], list[Slot]]:
    """Return the weights that train, and the rest. A frozen model moves the first to the rest."""
    trained = [(layer, role) for role in layer.roles if layer.trains(role)]
    fixed = [(layer, role) for role in layer.roles if not layer.trains(role)]
    for inner_trained, inner_fixed in map(_by_training_in_keras_2, layer.layers):
        trained, fixed = trained + inner_trained, fixed + inner_fixed
    return (trained, fixed) if layer.trainable else ([], trained + fixed)


def _read_zipped_weights(saved: Saved, file: h5py.File) -> None:
    stored = {modern_path(path): dataset for path, dataset in datasets(file).items()}
    for layer, group in zipped_groups(saved.model):
        for index, role in enumerate(layer.roles):
            if (path := f"{group}vars/{index}") not in stored:
                raise InputError(f"layer {layer.name!r} has no {role} in the file.")
            layer.weights[role] = _numbers(stored[path], layer)
        if f"{group}vars/{len(layer.roles)}" in stored:
            raise UnsupportedError(f"layer {layer.name!r} has more weights than butfor knows of")


def modern_path(path: str) -> str:
    """Undo the spellings of Keras 2.13, and of Keras 2 on Windows."""
    return path.replace("\\", "/").replace("_layer_checkpoint_dependencies", "layers")


def zipped_groups(layer: Layer, path: str = "") -> Iterator[tuple[Layer, str]]:
    """Pair each layer with its group in a .keras file, which goes by class and order, not name."""
    yield layer, f"{path}cell/" if layer.kind in RECURRENT else path
    if layer.kind in MODELS:
        seen: Counter[str] = Counter()
        for inner in layer.layers:
            key = re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", inner.kind).lower()
            suffix = f"_{seen[key]}" if seen[key] else ""
            seen[key] += 1
            yield from zipped_groups(inner, f"{path}layers/{key}{suffix}/")
    else:
        keys = ("forward_layer", "backward_layer") if layer.kind == "Bidirectional" else ("layer",)
        for key, inner in zip(keys, layer.layers, strict=False):
            yield from zipped_groups(inner, f"{path}{key}/")


def _numbers(dataset: Any, layer: Layer) -> Tensor:
    values = np.asarray(dataset[()])
    if values.dtype.kind not in "fiu" or not are_readable(values):
        raise InputError(
            f"layer {layer.name!r} has weights that are not finite. Did its training diverge?"
        )
    return values
