"""Differentiation through time, with one rule for each kind of recurrent cell."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from butfor._core.graph.activations import Activation
from butfor._core.graph.graph import Tensor
from butfor._core.graph.sequences import GRU, LSTM, Recurrent, SimpleRNN, State

Arrays = dict[str, Tensor]  # derivatives by a layer's weights, under the names of its fields
# A cell returns its next state, and a function that takes the slope by that state. The function
# adds to the derivatives by the recurrent weights, and returns the slopes by `driven` and `state`.
_Back = Callable[[State, Arrays], tuple[Tensor, State]]


def through_time(
    layer: Recurrent, inputs: Sequence[Tensor], slope: Tensor
) -> tuple[Tensor, Arrays]:
    """Return the derivatives by the sequence and by the weights, given that by the output."""
    x = inputs[0]
    driven = x @ layer.weights + layer.bias
    zeros: State = (np.zeros((len(x), layer.units), driven.dtype),) * layer.STATES
    steps = range(x.shape[1])[:: -1 if layer.backwards else 1]
    state, backs = zeros, []
    for step in steps:
        after, back = _CELLS[type(layer)](layer, driven[:, step], state)
        read = inputs[1][:, step, None] != 0 if len(inputs) > 1 else None
        state = after if read is None else tuple(map(np.where, [read] * 2, after, state))
        backs.append((back, read))
    arrays = {k: np.zeros_like(a) for k, a in vars(layer).items() if isinstance(a, np.ndarray)}
    by_state, by_driven = zeros if layer.sequences else (slope, *zeros[1:]), np.empty_like(driven)
    for place, (back, read) in reversed(list(enumerate(backs))):
        if layer.sequences:
            by_state = (by_state[0] + slope[:, place], *by_state[1:])
        passed = by_state if read is None else tuple(part * read for part in by_state)
        by_driven[:, steps[place]], earlier = back(passed, arrays)
        by_state = earlier if read is None else tuple(map(np.where, [read] * 2, earlier, by_state))
    flat = by_driven.reshape(-1, len(layer.bias))
    arrays.update(weights=x.reshape(len(flat), -1).T @ flat, bias=flat.sum(axis=0))
    return by_driven @ layer.weights.T, arrays


def _curve(activation: Activation, x: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    y = activation.apply(x)
    return y, lambda slope: activation.pull_back(x, y, slope)


def _simple(layer: SimpleRNN, driven: Tensor, state: State) -> tuple[State, _Back]:
    output, of_output = _curve(layer.activation, driven + state[0] @ layer.recurrent)

    def back(slopes: State, arrays: Arrays) -> tuple[Tensor, State]:
        by_sum = of_output(slopes[0])
        arrays["recurrent"] += state[0].T @ by_sum
        return by_sum, (by_sum @ layer.recurrent.T,)

    return (output,), back


def _lstm(layer: LSTM, driven: Tensor, state: State) -> tuple[State, _Back]:
    sums = driven + state[0] @ layer.recurrent
    (entry, forget, candidate, output), of_gates = zip(
        *(
            _curve(
                layer.activation if name == "cell" else layer.recurrent_activation,
                sums[:, layer.gate(name)],
            )
            for name in layer.GATES
        ),
        strict=True,
    )
    cell = forget * state[1] + entry * candidate
    shown, of_shown = _curve(layer.activation, cell)

    def back(slopes: State, arrays: Arrays) -> tuple[Tensor, State]:
        by_cell = slopes[1] + of_shown(slopes[0] * output)
        by_gates = by_cell * candidate, by_cell * state[1], by_cell * entry, slopes[0] * shown
        by_sums = np.hstack([of(by) for of, by in zip(of_gates, by_gates, strict=True)])
        arrays["recurrent"] += state[0].T @ by_sums
        return by_sums, (by_sums @ layer.recurrent.T, by_cell * forget)

    return (output * shown, cell), back


def _gru(layer: GRU, driven: Tensor, state: State) -> tuple[State, _Back]:
    (last,), gates, rest = state, slice(2 * layer.units), layer.gate("candidate")
    bias, recurrent = layer.recurrent_bias, layer.recurrent
    sums = driven[:, gates] + last @ recurrent[:, gates] + (0 if bias is None else bias[gates])
    update, of_update = _curve(layer.recurrent_activation, sums[:, layer.gate("update")])
    reset, of_reset = _curve(layer.recurrent_activation, sums[:, layer.gate("reset")])
    # The reset gate scales the state before the recurrent product or, with a bias, after it.
    read = reset * last if bias is None else last
    product = read @ recurrent[:, rest] + (0 if bias is None else bias[rest])
    recalled = product if bias is None else reset * product
    candidate, of_candidate = _curve(layer.activation, driven[:, rest] + recalled)

    def back(slopes: State, arrays: Arrays) -> tuple[Tensor, State]:
        by_rest = of_candidate(slopes[0] * (1 - update))
        by_product = by_rest if bias is None else by_rest * reset
        by_read = by_product @ recurrent[:, rest].T
        by_reset = by_read * last if bias is None else by_rest * product
        by_gates = np.hstack([of_update(slopes[0] * (last - candidate)), of_reset(by_reset)])
        arrays["recurrent"] += np.hstack([last.T @ by_gates, read.T @ by_product])
        if bias is not None:
            arrays["recurrent_bias"] += np.hstack([by_gates, by_product]).sum(axis=0)
        by_last = slopes[0] * update + by_gates @ recurrent[:, gates].T
        return np.hstack([by_gates, by_rest]), (
            by_last + (by_read * reset if bias is None else by_read),
        )

    return (update * last + (1 - update) * candidate,), back


_CELLS: dict[type[Recurrent], Callable[[Any, Tensor, State], tuple[State, _Back]]] = {
    SimpleRNN: _simple,
    LSTM: _lstm,
    GRU: _gru,
}
