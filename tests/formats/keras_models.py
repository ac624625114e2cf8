"""Small Keras models with random weights, which between them use every layer that butfor reads.

Each takes the `keras` module, of version 2 or 3.
"""

from contextlib import contextmanager

import numpy as np

ELEVEN = (
    "relu", "selu", "elu", "exponential", "hard_sigmoid", "linear", "sigmoid", "softmax",
    "softsign", "softplus", "tanh",
)  # fmt: skip


@contextmanager
def quick_keras():
    """Yield Keras with initializers that give zeros: its own take longer than all else here."""
    import pytest

    keras = pytest.importorskip("keras")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("VarianceScaling", "Orthogonal", "RandomUniform", "Zeros", "Ones"):
            kind = getattr(keras.initializers, name)
            patch.setattr(kind, "__call__", lambda _, shape, dtype=None: np.zeros(shape, dtype))
        yield keras


def randomized(model, seed=0):
    random = np.random.default_rng(seed)
    for weight in model.weights:
        if "variance" in weight.name:
            weight.assign(random.uniform(0.5, 2, weight.shape).astype("float32"))
        elif "count" not in weight.name:
            weight.assign(
                random.normal(0, 0.9 if "bias" not in weight.name else 0.2, weight.shape).astype(
                    "float32"
                )
            )
    for layer in model.layers:
        if type(layer).__name__ == "Normalization":
            layer.finalize_state()
    return model


def binary(keras):
    layers = keras.layers
    return keras.Sequential(
        [
            keras.Input((4,)),
            layers.Normalization(),
            layers.Dense(4, name="first"),
            layers.BatchNormalization(),
            layers.LeakyReLU(0.1, name="leak"),
            layers.Dropout(0.5),
            layers.Dense(4, "tanh", use_bias=False, name="square"),
            layers.Dense(1, "sigmoid", name="last"),
        ]
    )


def residual(keras):
    layers = keras.layers
    x = keras.Input((4,))
    scaled = layers.Normalization(mean=[1.0, 2, 3, 4], variance=[1.0, 4, 9, 0.5])(x)
    stem = layers.Dense(4, "relu", name="stem")(scaled)
    branch = layers.Dense(4, "sigmoid", name="square")(stem)
    joined = layers.BatchNormalization(scale=False)(layers.Add()([stem, branch]))
    return keras.Model(x, layers.Dense(3, "softmax", name="last")(joined))


def activations(keras):
    layers = keras.layers
    x = keras.Input((4,))
    spread = layers.Dense(4)(x)
    steps = [
        *(layers.Activation(name) for name in (*ELEVEN, "swish", "gelu")),
        layers.ReLU(max_value=1.5, negative_slope=0.3),
        layers.ELU(0.4),
        layers.PReLU(),
        layers.Softmax(),
        layers.Rescaling(2.0, -1.0),
    ]
    return keras.Model(x, layers.Concatenate()([step(spread) for step in steps]))


def tangled(keras):
    """Two inputs, a shared layer, nested models, a frozen layer, and every merge."""
    layers = keras.layers
    left, right, inner = keras.Input((4,)), keras.Input((4,)), keras.Input((4,))
    shared = layers.Dense(4, "tanh")
    nested = keras.Model(inner, layers.Dense(4)(layers.BatchNormalization()(inner)))
    stack = keras.Sequential([keras.Input((4,)), layers.Dense(4, trainable=False), layers.Dense(4)])
    a, b = nested(shared(left)), stack(shared(shared(right)))
    merges = [kind()([a, b]) for kind in (layers.Subtract, layers.Multiply, layers.Average)]
    return keras.Model([left, right], layers.Concatenate()(merges))


def operators(keras):
    x = keras.Input((4,))
    y = keras.layers.Dense(4)(x)
    return keras.Model(x, keras.layers.Dense(1)((1.0 - (x + y) * 2.0) / 3.0 - y))


def image(keras):
    layers = keras.layers
    return keras.Sequential(
        [
            keras.Input((11, 10, 2)),
            layers.ZeroPadding2D(((1, 0), (0, 2))),
            layers.Conv2D(3, (2, 3), strides=(2, 1), padding="same", activation="elu", name="wide"),
            layers.BatchNormalization(),
            layers.AveragePooling2D(3, strides=(1, 2), padding="same"),
            layers.Conv2D(2, 2, dilation_rate=2, use_bias=False, name="spaced"),
            layers.MaxPooling2D((2, 3), padding="same", name="pool"),
            layers.Permute((2, 3, 1)),
            layers.Flatten(),
            layers.Dense(3, name="last"),
        ]
    )


def signal(keras):
    layers = keras.layers
    x = keras.Input((24,))
    y = layers.Conv1D(3, 3, padding="causal", dilation_rate=2)(layers.Reshape((-1, 2))(x))
    y = layers.Concatenate(axis=1)([layers.MaxPooling1D(3, 2)(y), layers.AveragePooling1D(2)(y)])
    y = layers.TimeDistributed(layers.Dense(4, "tanh"))(y)
    pooled = [layers.GlobalMaxPooling1D()(y), layers.GlobalAveragePooling1D()(y)]
    return keras.Model(x, layers.Flatten()(layers.RepeatVector(2)(layers.Concatenate()(pooled))))


def text(keras):
    layers = keras.layers
    return keras.Sequential(
        [
            keras.Input((6,)),
            layers.Embedding(5, 3, name="tokens"),
            layers.SimpleRNN(3, return_sequences=True, go_backwards=True, name="simple"),
            layers.GRU(3, return_sequences=True, name="gru"),
            layers.Bidirectional(
                layers.GRU(2, reset_after=False, return_sequences=True), name="both"
            ),
            layers.LSTM(3, recurrent_activation="hard_sigmoid", name="lstm"),
        ]
    )


def padded_text(keras):
    layers = keras.layers
    x = keras.Input((6,), dtype="int32")
    y = layers.Dropout(0.1)(layers.Embedding(5, 3, mask_zero=True)(x))
    both = layers.Bidirectional(layers.SimpleRNN(3), merge_mode="ave")(y)
    return keras.Model(x, layers.Concatenate()([both, layers.LSTM(3)(y)]))


def plain_text(keras):
    layers = keras.layers
    steps = [layers.GRU(3, return_sequences=True), layers.LSTM(3), layers.Dense(2)]
    return keras.Sequential([keras.Input((6,)), layers.Embedding(5, 3), *steps])


MODELS = {
    make.__name__: make
    for make in (
        binary, residual, activations, tangled, operators, image, signal, text, padded_text,
    )
}  # fmt: skip
EXPORTED = ("binary", "residual", "tangled", "operators", "image", "signal", "plain_text")


def inputs_for(name, shape, rows=64):
    random = np.random.default_rng(1)
    if name.endswith("text"):
        return random.integers(0, 5, (rows, *shape)).astype("float32")
    return random.normal(0, 2, (rows, *shape)).astype("float32")


def predict(model, x):
    """Run a model on its inputs side by side."""
    parts = np.split(x, len(model.inputs), axis=-1)
    return np.asarray(model.predict_on_batch(parts if len(parts) > 1 else x))


def input_shape(model):
    *rest, last = model.inputs[0].shape[1:]
    return (*rest, last * len(model.inputs))
