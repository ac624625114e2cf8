"""A Keras model as plain data: a tree of layers, parsed from its JSON configuration."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from butfor._core.graph.graph import Tensor

Json = dict[str, Any]

MODELS = frozenset({"Sequential", "Functional", "Model"})
RECURRENT = frozenset({"SimpleRNN", "LSTM", "GRU"})
HOLD_CODE = frozenset({"Lambda", "TFSMLayer", "TorchModuleWrapper", "JaxLayer", "FlaxLayer"})
_WRAPPED = frozenset({"__tuple__", "__numpy__", "__tensor__"})
_RENORM = ("moving_stddev", "renorm_mean", "renorm_stddev")  # which only training reads
_STATISTICS = frozenset({"moving_mean", "moving_variance", "mean", "variance", "count", *_RENORM})
# Keras 2 stores an operator as the name of a TensorFlow function.
_OPERATORS_OF_KERAS_2 = {
    "__operators__.add": "ops.Add",
    "math.add": "ops.Add",
    "math.subtract": "ops.Subtract",
    "math.multiply": "ops.Multiply",
    "math.truediv": "ops.Divide",
}


class Port(NamedTuple):
    """One output of one call of a layer."""

    layer: str
    call: int
    output: int


@dataclass(frozen=True)
class Call:
    """One use of a layer in a functional model."""

    arguments: tuple[Any, ...]  # ports and constants
    options: Json


@dataclass(eq=False)
class Layer:
    kind: str
    entry: Json  # as in the file, with the layer's settings under "config"
    calls: list[Call] = field(default_factory=list)
    layers: list["Layer"] = field(default_factory=list)  # of a model or a wrapper
    weights: dict[str, Tensor] = field(default_factory=dict)  # its own, by role

    @property
    def config(self) -> Json:
        config: Json = self.entry["config"]
        return config

    @property
    def name(self) -> str:
        return str(self.entry.get("name") or self.config.get("name") or self.kind)

    @property
    def roles(self) -> list[str]:
        """Name the layer's own weights, in the order in which Keras stores them."""
        config = self.config
        bias = ["bias"] if config.get("use_bias", True) else []
        affine = [r for r, key in (("gamma", "scale"), ("beta", "center")) if config.get(key, True)]
        renorm = _RENORM if config.get("renorm") else ()
        if self.kind in RECURRENT:
            return ["kernel", "recurrent_kernel", *bias]
        return {
            "Dense": ["kernel", *bias],
            "Conv1D": ["kernel", *bias],
            "Conv2D": ["kernel", *bias],
            "Conv3D": ["kernel", *bias],
            "Embedding": ["embeddings"],
            "PReLU": ["alpha"],
            "BatchNormalization": [*affine, "moving_mean", "moving_variance", *renorm],
            "Normalization": ["mean", "variance", "count"] if config.get("mean") is None else [],
        }.get(self.kind, [])

    @property
    def adapters(self) -> list[str]:
        """Name LoRA's two factors, whose product is added to the first of its own weights."""
        adapted = self.config.get("lora_rank") and self.roles
        return [f"lora_{self.roles[0]}_{factor}" for factor in "ab"] if adapted else []

    @property
    def trainable(self) -> bool:
        return bool(self.config.get("trainable", True))

    def trains(self, role: str) -> bool:
        fixed = role in _STATISTICS or (bool(self.adapters) and role == self.roles[0])
        return self.trainable and not fixed

    def walk(self) -> Iterator["Layer"]:
        yield self
        for layer in self.layers:
            yield from layer.walk()

    def to_entry(self) -> Json:
        """Return the configuration, with any change to the layers within."""
        inner = [layer.to_entry() for layer in self.layers]
        keys = ("layer", "backward_layer")
        held = {"layers": inner} if self.kind in MODELS else dict(zip(keys, inner, strict=False))
        return {**self.entry, "config": {**self.config, **held}}


def parse_layer(entry: Json) -> Layer:
    """Parse a layer, or a whole model."""
    kind = str(entry["class_name"])
    if isinstance(entry["config"], list):  # a Sequential of Keras 2.1 or before
        entry = {**entry, "config": {"layers": entry["config"]}}
    module = str(entry.get("module") or "keras")
    # An .h5 file names no module, and some operators have a layer's name: ops.average is along an
    # axis, and layers.Average across tensors. In Keras 3, only a layer says whether it trains.
    called = any(isinstance(node, dict) for node in entry.get("inbound_nodes", ()))
    bare = "module" not in entry and called and "trainable" not in entry["config"]
    if module.startswith("keras.src.ops") or (bare and "layers" not in entry["config"]):
        kind = f"ops.{kind}"
    elif module.partition(".")[0] not in ("keras", "tf_keras", "tensorflow"):
        kind = f"{module}.{kind}"  # the user's own class, even if it is named as one of Keras's
    layer = Layer(kind, entry, [_parse_call(node) for node in entry.get("inbound_nodes", ())])
    if kind == "TFOpLambda" and layer.config["function"] in _OPERATORS_OF_KERAS_2:
        layer.kind = _OPERATORS_OF_KERAS_2[layer.config["function"]]
        layer.calls = [
            Call((*call.arguments, *call.options.pop("y", ())), call.options)
            for call in layer.calls
        ]
    layer.layers = [parse_layer(inner) for inner in _inner_entries(kind, layer.config)]
    return layer


def _inner_entries(kind: str, config: Json) -> list[Json]:
    if kind in MODELS:
        return list(config["layers"])
    if kind == "TimeDistributed":
        return [config["layer"]]
    if kind == "Bidirectional":
        forward = config["layer"]
        mirrored = {**forward["config"], "go_backwards": not forward["config"]["go_backwards"]}
        return [forward, config.get("backward_layer") or {**forward, "config": mirrored}]
    return []


def _parse_call(node: Any) -> Call:
    if isinstance(node, dict):  # Keras 3
        options = {key: _flatten(value) for key, value in node.get("kwargs", {}).items()}
        return Call(tuple(_flatten(node["args"])), options)
    sources = [node] if isinstance(node[0], str) else node
    given = {key: value for source in sources for key, value in dict(*source[3:4]).items()}
    arguments = [source[2] if source[0] == "_CONSTANT_VALUE" else source for source in sources]
    return Call(tuple(_flatten(arguments)), {key: _flatten(value) for key, value in given.items()})


def plain(value: Any) -> Any:
    """Unwrap a tuple or an array, which each container spells in its own way."""
    if isinstance(value, dict) and str(value.get("class_name")) in _WRAPPED:
        value = value["items"] if "items" in value else value["config"]["value"]
    return [plain(item) for item in value] if isinstance(value, list) else value


def parse_ports(value: Any) -> list[Port]:
    """Parse a model's "input_layers" or "output_layers"."""
    return [port for port in _flatten(value) if isinstance(port, Port)]


def port_entries(value: Any) -> Iterator[list[Any]]:
    """Yield each list in a configuration that starts with a layer's name, a call and an output."""
    if isinstance(value, list) and len(value) >= 3 and isinstance(value[0], str):
        yield value
    if isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from port_entries(item)


def _flatten(value: Any) -> list[Any]:
    """List the ports and constants in nested arguments."""
    if isinstance(value, dict):
        if value.get("class_name") == "__keras_tensor__":
            return [Port(*value["config"]["keras_history"])]
        if value.get("class_name") == "__tuple__":
            return _flatten(plain(value))
        return [value] if "class_name" in value else _flatten([value[k] for k in sorted(value)])
    if not isinstance(value, list | tuple):
        return [value]
    if len(value) >= 3 and isinstance(value[0], str) and isinstance(value[1], int):
        return [Port(*value[:3])]
    return [item for part in value for item in _flatten(part)]
