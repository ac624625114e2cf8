"""One small network around each operation, and the interpreters that are known to refuse it.

python -m tests.graph.harnesses rewrites docs/support.md.
"""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from butfor._core.graph.activations import FUNCTIONS, Activation
from butfor._core.graph.columnwise import Arithmetic, Bin, Cast, Concatenate, Impute, Lookup, Select
from butfor._core.graph.crossing import Cross
from butfor._core.graph.dense import Add, Dense, Multiply
from butfor._core.graph.graph import Builder
from butfor._core.graph.layout import Flatten, Pad, Permute, Reshape, Take
from butfor._core.graph.sequences import GRU, LSTM, Embedding, SimpleRNN, Truncate, Unmasked
from butfor._core.graph.trees import TreeEnsemble
from butfor._core.graph.warps import Warp
from butfor._core.graph.windows import Convolution, GlobalPooling, Pooling
from tests.certify.small_models import everybody, integers, model_of
from tests.graph.forests import random_tree

PAGE = Path(__file__).resolve().parents[2] / "docs" / "support.md"
SCHEMA = integers(sex=(0, 1), a=(0, 5), b=(-2, 2))
ROWS = everybody(SCHEMA)

INTERPRETERS = {
    "Rate": "the [certified rate](method.md) of `audit` and `prove`",
    "Certificate": "a [certificate](verify.md) of that rate",
    "Proof": "the integer programs of [`prove`](prove.md), and the `concolic` and `dual` searches",
    "Change": "the bound on the [largest change](audit.md) in score",
    "Ask": "the bounds that prove an answer of [`ask`](ask.md) about a model",
    "Export": "the dual network that `prove --export` writes",
    "Gradient": "the tuning of [`repair`](repair.md)",
}
EVERY = set(INTERPRETERS)
BOUNDED = {"Rate", "Certificate", "Change", "Export"}  # these take only ReLU and tanh units


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


@dataclass(frozen=True)
class Harness:
    """`steps` run in turn on four hidden units or, if `first`, on the table's own columns."""

    name: str
    steps: tuple
    gaps: set
    first: bool = False

    def model(self):
        builder = Builder((3,))
        x = builder.INPUT
        if not self.first:
            x = builder.add(Cast(np.dtype(np.float32)), x, "input")
            x = builder.add(
                Dense(normal(3, 4) * np.float32([[2], [0.5], [0.5]]), normal(4)), x, "in"
            )
        entering = x
        for step in self.steps:
            joins = isinstance(step, Add | Multiply | Concatenate)
            x = builder.add(step, [x, entering] if joins else x, "step")
        if len(builder.nodes[x].shape) > 1:
            x = builder.add(Flatten(), x, "step")
        x = builder.add(Cast(np.dtype(np.float32)), x, "out")
        weights = normal(math.prod(builder.nodes[x].shape), 1)
        # The threshold lies between the two variants whose logits are farthest apart.
        logits = (builder.finish(x).evaluate(ROWS) @ weights).reshape(2, -1)
        bias = -logits[:, np.abs(logits[0] - logits[1]).argmax()].mean(keepdims=True)
        x = builder.add(Dense(weights, bias), x, "out")
        return model_of(SCHEMA, builder, builder.add(Activation("sigmoid"), x, "out"))


def recurrent(kind, **more):
    gates = 2 * len(kind.GATES)
    layer = kind(
        weights=normal(2, gates), recurrent=normal(2, gates), bias=normal(gates),
        activation=Activation("tanh"), **more,
    )  # fmt: skip
    return Harness(kind.__name__, (SQUARE, layer), EVERY - {"Gradient"})


def forest(columns):
    rng = np.random.default_rng(2)
    trees = [random_tree(rng, [np.array([0.5])] * columns, 3) for _ in range(4)]
    return TreeEnsemble.of(trees, dtype=np.float32)


RELU, SQUARE, GATE = Activation("relu"), Reshape((2, 2)), Activation("sigmoid")
CROSS = Cross(((1, 0), (2, 1, 0)), (normal(6, 2).astype(float), normal(5, 6, 2).astype(float)))
HALF = np.float32([0.5])
OPERATIONS = [
    Harness("Dense, and any linear model", (Dense(normal(4, 3), normal(3)),), set()),
    Harness("Add, as in a residual connection", (RELU, Add()), set()),
    Harness("Multiply, as in a gate", (Multiply(),), EVERY - {"Rate", "Ask", "Gradient"}),
    Harness("Concatenate", (RELU, Concatenate()), set()),
    Harness("Select columns", (Select((2, 0, 0)),), set()),
    Harness("Slice or repeat", (Take(1, (3, 1, 1)),), {"Proof", "Export"}),
    Harness("Cast to another float", (Cast(np.dtype(np.float64)),), set()),
    Harness(
        "Scale and shift, as in batch normalization",
        tuple(Arithmetic(kind, normal(4)) for kind in ("add", "multiply", "subtract", "divide")),
        set(),
    ),
    Harness("Clip a hidden value", (Arithmetic("minimum", HALF),), BOUNDED),
    Harness("Clip a column", (Arithmetic("maximum", HALF),), {"Export"}, first=True),
    Harness("Impute a column", (Impute(np.zeros(3)),), set(), first=True),
    Harness("Bin a column", (Bin(np.array([0.5, 3.0])),), set(), first=True),
    Harness(
        "Logarithm, power or quantile of a column",
        (Warp("arcsinh"),),
        {"Proof", "Export", "Gradient"},
        True,
    ),
    Harness("Encode a category", (Select((1,)), Lookup(normal(7, 2)), Concatenate()), set(), True),
    Harness("Tree ensemble on columns", (forest(3),), {"Export", "Gradient"}, first=True),
    Harness(
        "Tree ensemble on tables of several categories",
        (Arithmetic("add", np.array([0, 0, 2.0])), CROSS, forest(5)),
        EVERY - {"Rate", "Ask"},
        first=True,
    ),
    Harness("Tree ensemble on hidden values", (forest(4),), EVERY - {"Ask"}),
    Harness("Flatten a vector", (Flatten(), Reshape((4,))), {"Proof", "Export"}),
    Harness("Reshape and permute", (SQUARE, Permute((2, 1))), EVERY - {"Ask", "Gradient"}),
    Harness("Pad", (Pad(((1, 2),)),), EVERY),
    Harness("Truncate to whole numbers", (Truncate(),), EVERY - {"Gradient"}),
    Harness("Embedding", (Select((0, 1)), Embedding(normal(6, 2))), EVERY - {"Gradient"}, True),
    Harness("Masking", (Activation("relu"), SQUARE, Unmasked(0.0)), EVERY - {"Gradient"}),
    Harness(
        "Convolution",
        (SQUARE, Convolution(normal(2, 2, 3), normal(3), (1,), "same", (1,))),
        EVERY - {"Gradient"},
    ),
    Harness("Pooling", (SQUARE, Pooling("max", (2,), (1,), "valid")), EVERY - {"Gradient"}),
    Harness("Global pooling", (SQUARE, GlobalPooling("average")), EVERY - {"Gradient"}),
    recurrent(SimpleRNN),
    recurrent(LSTM, recurrent_activation=GATE),
    recurrent(GRU, recurrent_activation=GATE),
]
ACTIVATION_GAPS = {
    **{name: set() for name in ("linear", "relu", "leaky_relu", "tanh", "sigmoid")},
    **dict.fromkeys(("elu", "scaled_elu", "selu", "ramp", "hard_sigmoid"), BOUNDED),
    **dict.fromkeys(("softsign", "softplus"), BOUNDED),
    **dict.fromkeys(("exponential", "softmax"), BOUNDED | {"Proof"}),
    **dict.fromkeys(("silu", "gelu", "gelu_tanh", "log_softmax"), EVERY - {"Gradient"}),
}
ACTIVATIONS = [
    Harness(f"`{name}`", (Activation(name, 0.25),), ACTIVATION_GAPS[name]) for name in FUNCTIONS
]
HARNESSES = [*OPERATIONS, *ACTIVATIONS]


def table(title, harnesses):
    lines = [[title, *INTERPRETERS], ["---"] * (1 + len(INTERPRETERS))]
    for harness in harnesses:
        lines.append([harness.name, *("–" if n in harness.gaps else "yes" for n in INTERPRETERS)])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def support_page():
    columns = "\n".join(f"- **{name}**: {text}." for name, text in INTERPRETERS.items())
    return f"""<!-- Written by `python -m tests.graph.harnesses`. Edit that file, not this one. -->
# What works on which model

Any model can be checked on your data, sampled and searched. The methods below look inside the
model, and need a rule for each of its steps. If one lacks a rule, butfor names the step and goes on
with the others.

{columns}

{table("Step", OPERATIONS)}

The next table is for activations in a hidden layer. A last sigmoid or softmax that only turns
logits into probabilities needs no rule, and neither does the exponential of a boosted model.

{table("Activation", ACTIVATIONS)}

Each cell is tested on a small network: a "yes" against brute force, and a dash for its refusal.
"""


if __name__ == "__main__":
    PAGE.write_text(support_page(), "utf-8")
