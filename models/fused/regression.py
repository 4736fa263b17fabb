"""A whole step of stacked LSTMs under a dense head, with squared error.

A network this small spends nearly all of a step in PyTorch's dispatch, so none is left here.
"""

import numpy as np

from wattshed.models.fused.compiling import compiled
from wattshed.models.fused.dense import add_rows, copy_into, fill_rows, transposed
from wattshed.models.fused.multiplying import add_product
from wattshed.models.fused.recurrence import (
    GATES,
    PLANES,
    STATE,
    lstm_backward,
    lstm_forward,
    readied,
)
from wattshed.protocol.tensors import Array

LAYERS = 3  # of each kind


@compiled
def _recurrent(flat: Array, features: int, units: int, layer: int) -> tuple[Array, ...]:
    """A layer's two weights and two biases, from all parameters in torch's order."""
    height = GATES * units
    first = height * (features + units + 2 + (layer - 1) * (2 * units + 2)) if layer else 0
    second = first + height * (units if layer else features)
    biases = second + height * units
    return (
        flat[first:second].reshape(height, -1),
        flat[second:biases].reshape(height, units),
        flat[biases : biases + height],
        flat[biases + height : biases + 2 * height],
    )


@compiled
def _dense(flat: Array, units: int, layer: int) -> tuple[Array, Array]:
    """A layer's weight and bias. The last has one output."""
    outputs = units if layer < LAYERS - 1 else 1
    first = len(flat) - (units + 1) * (1 + units * (LAYERS - 1 - layer))
    bias = first + outputs * units
    return flat[first:bias].reshape(outputs, units), flat[bias : bias + outputs]


@compiled
def _through_head(
    weights: Array, states: Array, targets: Array, gradient: Array, of_states: Array
) -> float:
    """Forward and backward. Returns the mean squared error."""
    rows, units = states.shape
    hidden, guesses = np.empty((LAYERS, rows, units), np.float32), np.empty((rows, 1), np.float32)
    copy_into(hidden[0].reshape(-1), states.reshape(-1))
    for layer in range(LAYERS):
        weight, bias = _dense(weights, units, layer)
        outputs = hidden[layer + 1] if layer < LAYERS - 1 else guesses
        fill_rows(outputs, bias)
        add_product(outputs, hidden[layer], transposed(weight))
        cells = outputs.reshape(-1)
        for n in range(len(cells) if layer < LAYERS - 1 else 0):
            cells[n] = 0 if cells[n] < 0 else cells[n]
    of_outputs, total = guesses, 0.0
    for row in range(rows):
        error = 0 if np.isnan(targets[row]) else guesses[row, 0] - targets[row]
        of_outputs[row, 0], total = 2 * error / rows, total + error * error / rows
    for layer in range(LAYERS - 1, -1, -1):
        of_weight, of_bias = _dense(gradient, units, layer)
        add_product(of_weight, of_outputs.T, hidden[layer])
        add_rows(of_bias, of_outputs)
        of_inputs = np.zeros((rows, units), np.float32) if layer else of_states
        add_product(of_inputs, of_outputs, _dense(weights, units, layer)[0])
        of_outputs, cells, passed = of_inputs, of_inputs.reshape(-1), hidden[layer].reshape(-1)
        for n in range(len(cells) if layer else 0):
            cells[n] = cells[n] if passed[n] > 0 else 0
    return total


@compiled
def add_error_gradients(
    weights: Array, units: int, inputs: Array, targets: Array, groups: Array, gradients: Array
) -> float:
    """Of each group's mean squared error. Returns the sum of those means.

    `groups` is [groups, rows], and picks from `inputs`, which is [examples, steps, features]. An
    example whose target is NaN adds nothing.
    """
    (_, steps, features), rows, total = inputs.shape, groups.shape[1], 0.0
    ready = []
    for layer in range(LAYERS):
        from_input, from_state, bias, other_bias = _recurrent(weights, features, units, layer)
        ready.append(readied(from_input, from_state, bias, other_bias))
    batch, wanted = np.empty((steps, rows, features), np.float32), np.empty(rows, np.float32)
    traces = np.empty((LAYERS, PLANES, steps, rows, units), np.float32)
    for group in range(len(groups)):
        for row in range(rows):
            example = groups[group, row]
            wanted[row] = targets[example]
            for step in range(steps):
                for feature in range(features):
                    batch[step, row, feature] = inputs[example, step, feature]
        for layer in range(LAYERS):
            lstm_forward(traces[layer - 1, STATE] if layer else batch, ready[layer], traces[layer])
        of_states, gradient = np.zeros((steps, rows, units), np.float32), gradients[group]
        total += _through_head(weights, traces[-1, STATE, -1], wanted, gradient, of_states[-1])
        for layer in range(LAYERS - 1, -1, -1):
            of_inputs = np.zeros((steps if layer else 0, rows, units), np.float32)
            lstm_backward(
                traces[layer - 1, STATE] if layer else batch,
                _recurrent(weights, features, units, layer),
                traces[layer],
                of_states,
                of_inputs,
                _recurrent(gradient, features, units, layer),
            )
            of_states = of_inputs
    return total
