"""Small training scripts, sound or with one of the bugs that people report.

A model wrote the scripts and marked each faulty layer, so they are model-labelled. A fault of the
loss or the targets counts as the last layer's, and one of the inputs as the first layer's.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from sklearn import datasets

TESTS = 600


@dataclass(frozen=True)
class Program:
    name: str
    data: str  # a key of `arrays`, with "raw" for unscaled inputs and "hot" for one-hot targets
    layers: str  # parted by semicolons; the faulty one starts with "!"
    loss: str
    optimizer: str = "Adam(0.005)"
    epochs: int = 20

    @property
    def calls(self) -> list[str]:
        return [call.strip().removeprefix("!") for call in self.layers.split(";")]

    @property
    def faulty(self) -> int | None:
        marked = [call.strip().startswith("!") for call in self.layers.split(";")]
        return marked.index(True) if any(marked) else None

    @property
    def is_torch(self) -> bool:
        return "Linear" in self.layers


def _generate(name: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    u = rng.uniform(-1, 1, (1800, 4))
    noise, (a, b, c, d) = rng.normal(size=len(u)), u.T
    if name in ("digits", "images", "strokes"):
        digits = datasets.load_digits()
        shape = {"digits": (64,), "images": (8, 8, 1), "strokes": (8, 8)}[name]
        return digits.data.reshape(-1, *shape) * 16, digits.target
    if name == "cancer":
        return datasets.load_breast_cancer(return_X_y=True)
    if name == "wine":
        return datasets.load_wine(return_X_y=True)
    if name == "moons":
        return datasets.make_moons(1800, noise=0.12, random_state=0)
    if name == "blobs":
        return datasets.make_blobs(1800, 6, centers=4, cluster_std=3, random_state=0)
    if name == "wave":
        waves = np.sin(3 * a[:, None] + 0.5 * np.arange(11)) * (2 + b[:, None])
        return waves[:, :10, None], waves[:, 10]
    if name == "words":
        tokens = rng.integers(1, 30, (1800, 12))
        return tokens, (tokens < 8).sum(axis=1) > (tokens > 22).sum(axis=1)
    sizes = u * (60, 3, 40_000, 20) + (120, 4, 60_000, 45)
    return {
        "xor": (u[:, :2], a * b > 0),
        "rings": (u[:, :3], a * a + b * b + c * c < 1),
        "signs": (u, np.sign(a + b * c)),
        "tags": (u, np.c_[a + b > 0, b - c > 0.2, c * d > 0]),
        "credit": (sizes, 2 * a - 2 * b * b + c + d + 0.4 * noise > -0.6),
        "rare": (u, a + b + 0.5 * noise > 1.5),
        "houses": (sizes, 250_000 + 90_000 * a + 40_000 * b * b + 30_000 * d + 8_000 * noise),
        "rent": (sizes, 8 + 3 * a + 2 * b * b + d + 0.2 * noise),
        "curve": (u, 2 * np.sin(2 * a) + 2 * b * c + d),
        "sine": (3 * u[:, :1], np.sin(3 * a)),
        "square": (u[:, :1], 25 * a * a),
        "line": (u, 3 * a - 2 * b + 1 + noise),
        "shares": (u, 0.5 + 0.25 * a + 0.2 * b * c),
        "pair": (u, np.c_[3 * a + b * b, 2 * c - d]),
    }[name]


@cache
def arrays(data: str) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return inputs and targets to train on, then a third of the rows to test on."""
    name, *options = data.split()
    rng = np.random.default_rng(0)
    x, y = _generate(name, rng)
    if name in ("digits", "images", "strokes") and "raw" not in options:
        x = x / 256
    elif name not in ("words", "wave") and "raw" not in options:
        x = (x - x.mean(axis=0)) / x.std(axis=0)
    y = np.eye(int(y.max()) + 1)[y.astype(int)] if "hot" in options else y.reshape(len(y), -1)
    order, tests = rng.permutation(len(x)), min(TESTS, len(x) // 3)
    x, y = x[order].astype(np.float32), y[order].astype(np.float32)
    return x[tests:], y[tests:], x[:tests], y[:tests]


BINARY, ONE_HOT, MSE = "'binary_crossentropy'", "'categorical_crossentropy'", "'mse'"
SPARSE = "'sparse_categorical_crossentropy'"
LOGIT = "losses.BinaryCrossentropy(from_logits=True)"
LOGITS = "losses.SparseCategoricalCrossentropy(from_logits=True)"
R16, R32, YES = (
    "Dense(16, activation='relu')",
    "Dense(32, activation='relu')",
    "Dense(1, 'sigmoid')",
)
TEN, CONV = "Dense(10, activation='softmax')", "Conv2D(8, 3, activation='relu')"
P = Program

# fmt: off
LAST_LAYER = (
    P("softmax for yes or no", "cancer", f"{R16}; !Dense(1, activation='softmax')", BINARY),
    P("softmax as its own layer", "xor", f"{R16}; Dense(1); !Activation('softmax')", MSE),
    P("softmax after an LSTM", "words", "Embedding(30, 8); LSTM(8); !Dense(1, 'softmax')", BINARY),
    P("softmax for a number", "curve", f"{R32}; {R16}; !Dense(1, 'softmax')", MSE),
    P("one unit for ten classes", "images", f"{CONV}; Flatten(); !Dense(1, 'softmax')", ONE_HOT),
    P("sigmoid for four classes", "blobs", f"{R16}; !{YES}", BINARY),
    P("sigmoid for prices", "houses", f"{R32}; !{YES}", MSE),
    P("sigmoid for a sine", "sine", f"Dense(20, 'tanh'); Dense(20, 'tanh'); !{YES}", MSE),
    P("tanh for a square", "square", f"{R32}; Dense(1); !Activation('tanh')", "'mae'"),
    P("relu for a signed number", "curve", f"{R32}; {R16}; !Dense(1, 'relu')", MSE),
    P("relu after a GRU", "wave", "GRU(12); !Dense(1, activation='relu')", MSE),
    P("softmax for two numbers", "pair", f"{R32}; !Dense(2, 'softmax')", MSE),
    P("sigmoid for minus one", "signs", f"{R16}; !{YES}", MSE),
    P("softmax for tags", "tags", f"{R32}; !Dense(3, 'softmax')", ONE_HOT),
    P("softmax for tags, binary loss", "tags", f"{R32}; {R16}; !Dense(3, 'softmax')", BINARY),
    P("no softmax", "digits hot", f"{R32}; !Dense(10)", ONE_HOT),
    P("no softmax, sparse", "images", f"{CONV}; Flatten(); {R16}; !Dense(10)", SPARSE),
    P("no sigmoid", "rings", f"{R16}; {R16}; !Dense(1)", BINARY),
    P("relu for classes", "blobs hot", f"{R16}; !Dense(4, 'relu')", ONE_HOT),
    P("relu for yes or no", "credit", f"{R16}; !Dense(1, activation='relu')", BINARY),
    P("tanh for yes or no", "moons", f"{R16}; !Dense(1, activation='tanh')", BINARY),
    P("tanh for classes", "strokes hot", "LSTM(16); !Dense(10, 'tanh')", ONE_HOT),
    P("categorical loss on one unit", "cancer", f"{R16}; !{YES}", ONE_HOT),
    P("binary loss for a number", "rent", f"{R32}; !Dense(1)", BINARY),
    P("binary loss for ten classes", "digits hot", f"{R32}; !{TEN}", BINARY, "SGD(0.01)"),
    P("squared error for classes", "digits hot", f"{R32}; !{TEN}", MSE, "SGD(0.01)"),
    P("two units for one label", "moons", f"{R16}; !Dense(2, 'softmax')", MSE),
    P("three units for one number", "line", f"{R16}; !Dense(3, 'relu')", MSE),
    P("one unit for two numbers", "pair", f"{R32}; !Dense(1)", MSE),
    P("relu before sigmoid", "rings", f"{R32}; !Dense(1, 'relu'); Activation('sigmoid')", BINARY),
    P("softmax twice", "digits", f"{R32}; !{TEN}; Activation('softmax')", SPARSE, "SGD(0.01)"),
    P("prices as they are", "houses", f"{R32}; {R16}; !Dense(1)", MSE, "Adam(0.001)"),
    P("relu for classes, squared error", "digits hot", f"{R16}; !Dense(10, 'relu')", MSE,
      "Adam(0.02)"),
    P("torch: softmax for yes or no", "moons", "Linear(2, 16); ReLU(); !Linear(16, 1); Softmax(1)",
      "MSELoss()"),
    P("torch: softmax before its loss", "digits",
      "Linear(64, 32); ReLU(); !Linear(32, 10); Softmax(1)", "CrossEntropyLoss()", "SGD(0.02)"),
    P("torch: sigmoid before its loss", "rings", "Linear(3, 32); ReLU(); !Linear(32, 1); Sigmoid()",
      "BCEWithLogitsLoss()"),
    P("torch: relu for a signed number", "line", "Linear(4, 16); Tanh(); !Linear(16, 1); ReLU()",
      "MSELoss()"),
    P("torch: no log_softmax", "blobs", "Linear(6, 16); ReLU(); !Linear(16, 4)", "NLLLoss()"),
)
HIDDEN_LAYER = (
    P("no activation for xor", "xor", f"!Dense(8); {YES}", BINARY),
    P("no activation for a sine", "sine", "!Dense(32); Dense(32); Dense(1)", MSE),
    P("linear by name", "rings", f"!Dense(16, activation='linear'); Dropout(0.1); {YES}", BINARY),
    P("torch: no activation", "moons", "!Linear(2, 16); Linear(16, 1)", "BCEWithLogitsLoss()"),
    P("one hidden unit", "rings", f"!Dense(1, activation='relu'); {YES}", BINARY),
    P("two units for ten classes", "digits", f"{R32}; !Dense(2, 'relu'); {TEN}", SPARSE),
    P("an output left in the middle", "blobs", f"{R16}; !{YES}; Dense(4, 'softmax')", SPARSE),
    P("one filter", "images", f"!Conv2D(1, 7, activation='relu'); Flatten(); {TEN}", SPARSE),
    P("softmax in the middle", "digits", f"{R32}; !Dense(16, 'softmax'); {TEN}", SPARSE,
      "SGD(0.01)"),
    P("softmax first", "curve", f"!Dense(8, 'softmax'); {R16}; Dense(1)", MSE, "SGD(0.003)"),
    P("softmax over one hidden unit", "credit", f"{R16}; !Dense(1, 'softmax'); {YES}", BINARY),
    P("zeros to start with", "moons", f"!Dense(16, 'relu', kernel_initializer='zeros'); {YES}",
      BINARY),
    P("ones to start with", "xor", "!Dense(16, 'tanh', kernel_initializer='ones'); "
      "Dense(1, 'sigmoid', kernel_initializer='ones')", BINARY),
    P("a negative bias", "curve", f"{R32}; "
      "!Dense(16, 'relu', bias_initializer=initializers.Constant(-4)); Dense(1)", MSE),
    P("huge weights to start with", "digits",
      f"!Dense(32, 'tanh', kernel_initializer=initializers.RandomNormal(0, 30)); {TEN}", SPARSE),
    P("a dead convolution", "images", "!Conv2D(8, 3, activation='relu', bias_initializer="
      f"initializers.Constant(-2)); MaxPooling2D(); Flatten(); {TEN}", SPARSE),
    P("a frozen layer", "digits", f"!Dense(8, 'relu', trainable=False); {TEN}", SPARSE),
    P("too much dropout", "curve", f"{R16}; !Dropout(0.95); {R16}; Dense(1)", MSE),
    P("raw incomes into sigmoid", "credit raw", f"!Dense(16, 'sigmoid'); {YES}", BINARY),
    P("raw incomes into relu", "credit raw", f"!{R16}; {R16}; {YES}", BINARY, "Adam(0.001)"),
    P("raw sizes that diverge", "rent raw", f"!{R16}; Dense(1)", MSE, "SGD(0.01)"),
    P("raw wines", "wine raw hot", "!Dense(12, 'tanh'); Dense(3, 'softmax')", ONE_HOT, "SGD(0.01)"),
    P("raw pixels", "images raw", f"!{CONV}; Flatten(); {R16}; {TEN}", SPARSE, "SGD(0.1)"),
    P("torch: raw sizes", "rent raw", "!Linear(4, 16); Tanh(); Linear(16, 1)", "MSELoss()"),
)
SOUND = (
    P("cancer", "cancer", f"{R16}; {YES}", BINARY),
    P("cancer, raw", "cancer raw", f"BatchNormalization(); {R16}; {YES}", BINARY, epochs=80),
    P("logistic regression", "cancer", YES, BINARY),
    P("a logit", "rings", f"{R32}; {R16}; Dense(1)", LOGIT),
    P("logits", "digits", f"{R32}; Dense(10)", LOGITS),
    P("logits for tags", "tags", f"{R32}; {R16}; Dense(3)", LOGIT),
    P("tags", "tags", f"{R32}; Dense(3, 'sigmoid')", BINARY),
    P("xor", "xor", f"Dense(8, 'tanh'); {YES}", BINARY, "Adam(0.02)"),
    P("two units", "moons hot", f"{R16}; {R16}; Dense(2, 'softmax')", BINARY),
    P("noisy credit", "credit", f"{R32}; Dropout(0.5); {R16}; {YES}", BINARY),
    P("a rare class", "rare", f"{R16}; {YES}", BINARY),
    P("hinge", "signs", f"{R32}; Dense(1)", "'hinge'"),
    P("wines", "wine hot", "Dense(12, 'sigmoid'); Dense(3, 'softmax')", ONE_HOT, epochs=60),
    P("a linear bottleneck", "digits", f"{R32}; Dense(8); {R32}; {TEN}", SPARSE),
    P("separate activations", "blobs", "Dense(16); BatchNormalization(); LeakyReLU(); Dense(4); "
      "Activation('softmax')", SPARSE),
    P("images", "images", f"{CONV}; MaxPooling2D(); Flatten(); {R32}; {TEN}", SPARSE),
    P("raw pixels that train", "digits raw", "Dense(64, 'relu'); Dense(10)", LOGITS, "Adam(0.002)"),
    P("rescaled pixels", "images raw", f"Rescaling(1 / 255); {CONV}; Flatten(); {TEN}", SPARSE),
    P("strokes", "strokes hot", f"LSTM(24); {TEN}", ONE_HOT, "Adam(0.02)"),
    P("words", "words", f"Embedding(30, 8); GlobalAveragePooling1D(); {YES}", BINARY, "Adam(0.02)"),
    P("wave", "wave", "GRU(12); Dense(1)", MSE),
    P("curve", "curve", f"{R32}; {R16}; Dense(1)", MSE),
    P("a noisy line", "line", "Dense(1)", MSE, "SGD(0.01)"),
    P("relu for rents", "rent", f"{R32}; Dense(1, 'relu')", "'mae'"),
    P("sigmoid for shares", "shares", f"{R16}; {YES}", BINARY),
    P("tanh for a sine", "sine", "Dense(20, 'tanh'); Dense(1, 'tanh')", MSE, "Adam(0.02)"),
    P("prices", "houses", f"{R32}; Dense(1); Rescaling(60000, 250000)", MSE),
    P("torch: a logit", "moons", "Linear(2, 32); ReLU(); Linear(32, 1)", "BCEWithLogitsLoss()"),
    P("torch: log_softmax", "blobs", "Linear(6, 16); ReLU(); Linear(16, 4); LogSoftmax(1)",
      "NLLLoss()"),
    P("torch: two numbers", "pair", "Linear(4, 32); GELU(); Linear(32, 2)", "MSELoss()"),
)
# fmt: on


def half(held_back: bool) -> list[Program]:
    """Return every other program of each group. The split was fixed before any finding was."""
    rng = np.random.default_rng(0)
    groups = (LAST_LAYER, HIDDEN_LAYER, SOUND)
    return [g[i] for g in groups for i in sorted(rng.permutation(len(g))[held_back::2])]


def script(program: Program) -> str:
    """Return a script that trains `model` on `x` and `y`, with each layer on a line of its own."""
    if program.is_torch:
        kind, _, rate = program.optimizer.partition("(")
        indices = program.loss in ("CrossEntropyLoss()", "NLLLoss()")
        lines = [
            "import torch\nfrom torch import nn\ntorch.manual_seed(0)\nmodel = nn.Sequential(",
            *(f"    nn.{call}," for call in program.calls),
            f")\nloss = nn.{program.loss}",
            f"optimizer = torch.optim.{kind}(model.parameters(), {rate}",
            f"x, y = torch.tensor(x), torch.tensor(y){'[:, 0].long()' * indices}",
            f"for epoch in range({program.epochs}):",
            "    for rows in torch.randperm(len(x)).split(32):",
            "        optimizer.zero_grad()",
            "        loss(model(x[rows]), y[rows]).backward()",
            "        optimizer.step()",
        ]
    else:
        lines = [
            "import keras\nfrom keras import initializers, layers, losses, optimizers",
            "keras.utils.set_random_seed(0)\nmodel = keras.Sequential([keras.Input(x.shape[1:])])",
            *(f"model.add(layers.{call})" for call in program.calls),
            f"model.compile(optimizers.{program.optimizer}, {program.loss})",
            f"model.fit(x, y, epochs={program.epochs}, verbose=0)",
        ]
    return "\n".join(lines) + "\n"


FIRST_LINE = 5  # of a script's layers
