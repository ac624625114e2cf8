"""A live PyTorch module, followed by torch.fx."""

import copy
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import fx, nn

from butfor._core.errors import InputError, UnsupportedError
from butfor._core.formats.bare import Runner, open_network, open_opaque_network, reading
from butfor._core.formats.network import Network
from butfor._core.formats.opened import Opened
from butfor._core.formats.steps import add_batch_norm, add_concatenation, add_parametric_relu
from butfor._core.formats.training import LayerSettings, Training, are_readable
from butfor._core.graph.activations import Activation
from butfor._core.graph.columnwise import Arithmetic, Cast
from butfor._core.graph.dense import Add, Dense, Multiply
from butfor._core.graph.graph import Builder, Graph, Tensor

_BATCH = 16_384

# By the name of a function or a method, which is also that of a module in lower case.
_ACTIVATIONS = {
    "relu": "relu", "tanh": "tanh", "sigmoid": "sigmoid", "selu": "selu", "silu": "silu",
    "softsign": "softsign", "hardsigmoid": "hard_sigmoid", "exp": "exponential",
}  # fmt: skip
_OPERATORS: dict[str, Any] = {
    "add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "div": "divide",
}  # fmt: skip
# The parameters of a function or a method after its input, in order. It may be given no others.
_PARAMETERS = {
    **dict.fromkeys(("relu", "selu", "silu", "hardsigmoid"), ("inplace",)),
    **dict.fromkeys(("softmax", "logsoftmax", "cat", "concat", "squeeze"), ("dim",)),
    **dict.fromkeys(("dropout", "alphadropout"), ("p", "training", "inplace")),
    **dict.fromkeys(_OPERATORS, ("other",)),
    **dict.fromkeys(("view", "reshape"), ("shape",)),
    "leakyrelu": ("negative_slope", "inplace"),
    "elu": ("alpha", "inplace"),
    "gelu": ("approximate",),
    "softplus": ("beta", "threshold"),
    "flatten": ("start_dim",),
}
_IN_PLACE = ("iadd", "isub", "imul", "itruediv", "ifloordiv", "imod", "ipow", "imatmul")
# The arguments with which each method turns the shape (rows, 1) into (rows,).
_TO_VECTOR: dict[str, list[tuple[int, ...]]] = {
    "squeeze": [(), (1,), (-1,)], "flatten": [()], "view": [(-1,)], "reshape": [(-1,)],
}  # fmt: skip


def _recorded(name: str) -> Callable[..., Any]:
    return lambda proxy, other: proxy.tracer.create_proxy(
        "call_function", getattr(operator, name), (proxy, other), {}
    )


# torch.fx's own proxy records `h += y` as `h = h + y`, which leaves other names for h unchanged.
_Proxy = type("_Proxy", (fx.Proxy,), {f"__{name}__": _recorded(name) for name in _IN_PLACE})


class _Recorder(fx.Tracer):  # type: ignore[misc]
    def proxy(self, node: Any) -> Any:
        return _Proxy(node, self)


def open_object(module: Any, name: str) -> Opened:
    """Read a copy in evaluation mode, so that the user's module is left as it was."""
    module = _frozen(module)
    runner = Runner(f"PyTorch {torch.__version__}", partial(_run, module))
    try:
        graph = build_graph(module, name)
    except UnsupportedError as reason:
        return open_opaque_network(name, runner, str(reason), None)
    return open_network(name, graph, lambda: runner)


def read_network(module: Any, name: str) -> Network:
    def as_onnx(graph: Graph) -> bytes:
        from butfor._core.formats.onnx.write import serialize  # slow to import

        return serialize(graph)

    return Network(name, build_graph(module, name), ".onnx", as_onnx, _training(module))


def _training(module: Any) -> Training:
    layers = {}
    whole = nn.Sequential(module) if _is_standard_layer(module) else module
    for path, part in whole.named_modules():
        kind = type(part).__name__
        if type(part) is nn.Linear:
            # PyTorch draws a Linear's first weights from within ±1 / √inputs.
            untouched = float(part.weight.detach().abs().max()) <= part.in_features**-0.5
            frozen = not part.weight.requires_grad
            layers[path] = LayerSettings(kind, part.out_features, 0.0, frozen, untouched)
        elif _is_standard_layer(part):
            layers[path] = LayerSettings(kind, dropout=part.p if "Dropout" in kind else 0.0)
    return Training(layers=layers, pytorch=True)


def _frozen(module: Any) -> Any:
    try:
        return copy.deepcopy(module).cpu().eval()
    except Exception as error:
        raise InputError(f"The module cannot be copied: {error}") from error


def _dtype(module: Any) -> Any:
    return next((weights.dtype for weights in module.parameters()), torch.float32)


def _run(module: Any, inputs: Tensor) -> Tensor:
    with torch.no_grad():
        batches = torch.tensor(inputs, dtype=_dtype(module)).split(_BATCH)
        outputs = [module(batch).reshape(len(batch), -1) for batch in batches]
    return np.asarray(torch.cat(outputs).double().numpy())


def build_graph(module: Any, name: str) -> Graph:
    """Return the graph of a module of flat rows, or raise UnsupportedError that names the step."""
    for path, part in module.named_modules():
        if part._forward_hooks or part._forward_pre_hooks:  # which tracing does not see
            raise UnsupportedError(f"module {path or name!r} has a hook")
        if "forward" in vars(part):
            raise UnsupportedError(f"module {path or name!r} has had its forward replaced")
    if _dtype(module) not in (torch.float32, torch.float64):
        raise UnsupportedError(f"it computes in {_dtype(module)}")
    module = _frozen(nn.Sequential(module) if _is_standard_layer(module) else module)
    try:
        recorder = _Recorder()
        steps = recorder.trace(module)
        traced = fx.GraphModule(recorder.root, steps)
    except Exception as error:
        raise UnsupportedError(f"its forward cannot be traced ({error})") from error
    widths = [part.in_features for part in _called(traced) if type(part) is nn.Linear]
    if not widths:
        raise UnsupportedError("it has no Linear module")
    dtype = np.dtype(np.float32 if _dtype(module) == torch.float32 else np.float64)
    with reading(name, "PyTorch module"):
        return _Tracer(traced, widths[0], dtype).follow()


def _is_standard_layer(module: Any) -> bool:
    return bool(fx.Tracer().is_leaf_module(module, ""))


def _called(traced: Any) -> list[Any]:
    return [traced.get_submodule(n.target) for n in traced.graph.nodes if n.op == "call_module"]


def _activation(name: str, options: dict[str, Any]) -> Activation | None:
    if name in _ACTIVATIONS:
        return Activation(_ACTIVATIONS[name])
    if name in ("softmax", "logsoftmax") and options.get("dim") in (1, -1, None):
        return Activation("softmax" if name == "softmax" else "log_softmax")
    if name == "leakyrelu":
        return Activation("leaky_relu", options.get("negative_slope", 0.01))
    if name == "elu":
        alpha = options.get("alpha", 1.0)
        return Activation("elu") if alpha == 1 else Activation("scaled_elu", alpha)
    if name == "gelu":
        return Activation("gelu_tanh" if options.get("approximate") == "tanh" else "gelu")
    usual = options.get("beta", 1) == 1 and options.get("threshold", 20) >= 20
    return Activation("softplus") if name == "softplus" and usual else None


class _Tracer:
    """Turns each node of torch.fx into a position in the graph, or into a constant."""

    def __init__(self, traced: Any, width: int, dtype: np.dtype[Any]) -> None:
        self.traced, self.dtype = traced, dtype
        self.builder = Builder((width,))
        self.positions: dict[Any, int] = {}
        self.constants: dict[Any, Tensor] = {}
        self.squeezed: set[Any] = set()  # nodes of shape (rows,), which broadcast differently

    def follow(self) -> Graph:
        *steps, last = self.traced.graph.nodes
        for step in steps:
            if step.op == "get_attr":
                self.constants[step] = self._array(operator.attrgetter(step.target)(self.traced))
            elif step not in self.positions:
                try:
                    self.positions[step] = self._step(step)
                except InputError as error:  # its input is not as wide as the first Linear's
                    raise UnsupportedError(str(error).rstrip(".")) from error
                if step.op != "placeholder" and self._describe(step)[2].get("inplace"):
                    self._overwrite(step)
        if not isinstance(last.args[0], fx.Node) or last.args[0] not in self.positions:
            raise InputError("must return one tensor, of the scores for each row.")
        return self.builder.finish(self.positions[last.args[0]])

    def _overwrite(self, step: Any) -> None:
        """Give a change in place to every name for the tensor, from this step on.

        Steps that return their input or a view of it, such as dropout, share its position.
        """
        if (changed := self.positions.get(step.args[0])) is None:
            raise UnsupportedError(f"step {step.name!r} changes a parameter in place")
        aliases = [node for node, position in self.positions.items() if position == changed]
        self.positions |= dict.fromkeys(aliases, self.positions[step])

    def _array(self, tensor: Any) -> Any:
        return None if tensor is None else tensor.detach().numpy().astype(self.dtype)

    def _describe(self, step: Any) -> tuple[str, str, dict[str, Any]]:
        """Return a step's source, its kind in lower case without underscores, and its options."""
        if step.op == "call_module":
            part = self.traced.get_submodule(step.target)
            return step.target, type(part).__name__.lower(), vars(part)
        own = step.op == "call_method" or str(step.target.__module__).startswith(
            ("torch", "_operator")
        )
        kind = str(getattr(step.target, "__name__", step.target)) if own else "function"
        in_place = {"inplace": True} if kind.endswith("_") or kind in _IN_PLACE else {}
        kind = kind[1:] if kind in _IN_PLACE else kind.replace("_", "")
        names = [name for name in _PARAMETERS.get(kind, ()) if name not in in_place]
        named = {
            "training" if key == "train" else key: value
            for key, value in step.kwargs.items()
            if key != "_stacklevel" and value is not None
        }
        options = dict(zip(names, step.args[1:], strict=False)) | named
        traced = any(isinstance(own, fx.Node) for key, own in options.items() if key != "other")
        if traced or not step.args or len(step.args) > 1 + len(names) or named.keys() - set(names):
            raise UnsupportedError(f"step {step.name!r} ({kind}) is not supported as it is used")
        return step.name, kind, options | in_place

    def _step(self, step: Any) -> int:
        if step.op == "placeholder":
            if self.positions:
                raise UnsupportedError("its forward takes more than one argument")
            return self.builder.add(Cast(self.dtype), self.builder.INPUT, "input")
        source, kind, options = self._describe(step)
        refusal = UnsupportedError(f"step {source!r} ({kind}) is not supported as it is used")
        inputs = step.all_input_nodes
        given = [self.positions[node] for node in inputs if node in self.positions]
        if not given:
            raise refusal
        add, x = partial(self.builder.add, source=source), given[0]
        if self.squeezed.intersection(inputs):
            self.squeezed.add(step)
            if kind not in _ACTIVATIONS:
                raise refusal
        if function := _activation(kind, options):
            return add(function, x)
        if kind in ("identity", "contiguous") or (
            kind.endswith("dropout") and options.get("training") is False
        ):
            return x
        if kind == "flatten" and options.get("start_dim") == 1:
            return x
        if kind in _TO_VECTOR and self._drops_last_axis(kind, step, x):
            self.squeezed.add(step)
            return x
        if kind in _OPERATORS and not step.kwargs:
            return self._operate(step, _OPERATORS[kind], add, refusal)
        if (
            kind in ("cat", "concat")
            and options.get("dim") in (1, -1)
            and set(inputs) <= set(self.positions)
        ):
            return add_concatenation(
                self.builder, [self.positions[n] for n in step.args[0]], source, 1
            )
        if step.op == "call_module":
            return self._module(step, x, refusal)
        raise refusal

    def _drops_last_axis(self, kind: str, step: Any, x: int) -> bool:
        arguments = (*step.args[1:], *step.kwargs.values())
        return (
            self.builder.nodes[x].shape == (1,)
            and step.op != "call_module"
            and arguments in _TO_VECTOR[kind]
        )

    def _operate(self, step: Any, kind: Any, add: Callable[..., int], refusal: Exception) -> int:
        left, right = (self.positions.get(given) for given in step.args)
        negate = Arithmetic("multiply", np.asarray(-1, self.dtype))
        if left is not None and right is not None and kind != "divide":
            right = add(negate, right) if kind == "subtract" else right
            return add(Multiply() if kind == "multiply" else Add(), [left, right])
        other = step.args[0 if left is None else 1]
        if right is not None and kind == "divide":
            raise refusal
        constant = np.asarray(self.constants.get(other, other), self.dtype)
        if constant.size != max(constant.shape[-1:], default=1) or constant.ndim > 2:
            raise refusal
        if left is None and kind == "subtract":
            return add(Arithmetic("add", constant.ravel()), add(negate, right))
        return add(Arithmetic(kind, constant.ravel()), right if left is None else left)

    def _module(self, step: Any, x: int, refusal: Exception) -> int:
        part, source = self.traced.get_submodule(step.target), step.target
        if not all(are_readable(self._array(weights)) for weights in part.parameters()):
            raise UnsupportedError(f"module {source!r} has weights that are not finite")
        if type(part) is nn.Linear:
            weights = np.ascontiguousarray(self._array(part.weight).T)
            bias = np.zeros_like(weights[0]) if part.bias is None else self._array(part.bias)
            return self._end_layer(step, self.builder.add(Dense(weights, bias), x, source))
        if type(part) is nn.BatchNorm1d and part.running_mean is not None and not part.training:
            mean, variance = self._array(part.running_mean), self._array(part.running_var)
            affine = self._array(part.weight), self._array(part.bias)
            return add_batch_norm(self.builder, x, source, mean, variance + part.eps, *affine)
        if type(part) is nn.PReLU:
            return add_parametric_relu(self.builder, x, source, self._array(part.weight))
        raise refusal

    def _end_layer(self, step: Any, x: int) -> int:
        """Give a Linear its activation, as in Keras: the next step if it is one, else linear."""
        after = next(iter(step.users)) if len(step.users) == 1 else None
        function = after and after.op != "output" and _activation(*self._describe(after)[1:])
        position = self.builder.add(function or Activation("linear"), x, step.target)
        if function:
            self.positions[after] = position
        return position
