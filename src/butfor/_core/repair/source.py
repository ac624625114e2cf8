"""Where a training script builds each layer, and which loss it names. It is parsed, never run."""

import ast
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from butfor._core.errors import InputError
from butfor._core.formats.training import LayerSettings, Loss, named_loss
from butfor._core.runtime.files import StrPath, read_text

_MOST_BYTES = 2**20
_LOOPS = (ast.For, ast.While, ast.ListComp, ast.GeneratorExp)
_SYNONYMS = (("Linear", "Dense"), ("Convolution", "Conv"), ("Pooling", "Pool"), ("Average", "Avg"))


@dataclass(frozen=True)
class _Call:
    name: str  # of what is called, as it was imported
    node: ast.Call
    looped: bool

    def argument(self, position: int | None, *names: str) -> ast.expr | None:
        named = [keyword.value for keyword in self.node.keywords if keyword.arg in names]
        given = named or (() if position is None else self.node.args[position : position + 1])
        return given[0] if given else None

    def constant(self, position: int | None, *names: str) -> object:
        given = self.argument(position, *names)
        return given.value if isinstance(given, ast.Constant) else None

    def may_build(self, layer: LayerSettings) -> bool:
        place = int(self.name == "Linear")
        units = self.constant(place, "units", "filters", "out_features", "output_dim")
        return layer.units is None or units in (None, layer.units)


@dataclass(frozen=True)
class Script:
    calls: Sequence[_Call]  # in the order in which they would run

    @classmethod
    def read(cls, path: StrPath) -> "Script":
        text = read_text(path, _MOST_BYTES)
        try:
            with warnings.catch_warnings(action="ignore"):  # such as of an escape in a string
                tree = ast.parse(text)
            imports = (node for node in ast.walk(tree) if isinstance(node, ast.alias))
            aliases = {alias.asname: alias.name for alias in imports if alias.asname}
            return cls(list(_calls(tree, aliases, False)))
        except SyntaxError as error:
            where = f", line {error.lineno}" if error.lineno else ""
            raise InputError(f"{path}{where}: is not Python 3: {error.msg}.") from error
        except (ValueError, RecursionError, MemoryError) as error:
            raise InputError(f"{path}: cannot be parsed as Python.") from error

    @property
    def loss(self) -> Loss | None:
        """The loss, if the script has just one."""
        found = []
        for call in self.calls:
            if call.name == "compile":
                given = call.argument(1, "loss")
                name = getattr(given, "attr", None) or getattr(given, "id", None)
                found.append(named_loss(str(name or call.constant(1, "loss"))))
            # A function such as mean_squared_error may only be there to report on the model.
            elif "metrics." not in ast.unparse(call.node.func) and (
                call.name[:1].isupper() or call.name.endswith(("entropy", "_logits", "_loss"))
            ):
                found.append(named_loss(call.name, call.constant(None, "from_logits") is True))
        losses = {(loss.family, loss.logits): loss for loss in found if loss}
        return next(iter(losses.values())) if len(losses) == 1 else None

    def lines(self, layers: Mapping[str, LayerSettings]) -> dict[str, int]:
        """Return the line of each layer that only one call can have built."""
        found: dict[str, _Call] = {}
        for kind in {_spelled(layer.kind) for layer in layers.values()}:
            own = {name: layer for name, layer in layers.items() if _spelled(layer.kind) == kind}
            calls = [call for call in self.calls if _spelled(call.name) == kind]
            found |= _in_order(own, calls)
            for name in own:
                named = [c for c in calls if c.constant(None, "name") == name.rpartition("/")[2]]
                found |= {name: named[0]} if len(named) == 1 else {}
        return {name: call.node.lineno for name, call in found.items()}


def _spelled(kind: str) -> str:
    for synonym, usual in _SYNONYMS:
        kind = kind.replace(synonym, usual)
    return kind


def _calls(node: ast.AST, aliases: Mapping[str, str], looped: bool) -> Iterator[_Call]:
    """Yield arguments first, since in Dense(1)(Dense(8)(x)) the layer of 8 units comes first."""
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Call):
        children = [*children[1:], node.func]
    for child in children:
        yield from _calls(child, aliases, looped or isinstance(node, _LOOPS))
    if isinstance(node, ast.Call):
        name = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
        yield _Call(aliases.get(str(name), str(name)), node, looped)


def _in_order(layers: Mapping[str, LayerSettings], calls: Sequence[_Call]) -> dict[str, _Call]:
    """Pair layers with a run of calls that fit them. The script may build other models too."""
    runs = [calls[start : start + len(layers)] for start in range(len(calls) - len(layers) + 1)]
    loops = [place for place, call in enumerate(calls) if call.looped]
    if len(loops) == 1 and (turns := len(layers) - len(calls) + 1) > 1:
        runs.append([*calls[: loops[0]], *[calls[loops[0]]] * turns, *calls[loops[0] + 1 :]])
    runs = [run for run in runs if all(map(_Call.may_build, run, layers.values()))]
    if len(runs) == 1:
        return dict(zip(layers, runs[0], strict=True))
    fitting = {name: [c for c in calls if c.may_build(layer)] for name, layer in layers.items()}
    return {name: own[0] for name, own in fitting.items() if len(own) == 1}
