"""One LSTM layer, forward and backward, for one group of rows. Time comes first.

Each gate has a plane of its own, so that squashing runs along rows and units together, and fills
the processor's vectors however narrow the layer is.
"""

import numpy as np

from wattshed.models.fused.compiling import compiled
from wattshed.models.fused.dense import add_rows, copy_into, fill_rows, transposed
from wattshed.models.fused.multiplying import add_product
from wattshed.models.fused.squashing import ONE, sigmoid, tanh
from wattshed.protocol.tensors import Array

Parts = tuple[Array, ...]

GATES = 4
# The planes of a trace, which the forward pass leaves for the backward one. Gates are as in torch.
LET_IN, KEEP, NEW, LET_OUT, CELL, SQUASHED, STATE = range(PLANES := 7)


@compiled
def _squash(trace: Array, step: int) -> None:
    """`trace` is [PLANES, steps, cells]."""
    let_in, keep, new, let_out = (
        trace[LET_IN, step],
        trace[KEEP, step],
        trace[NEW, step],
        trace[LET_OUT, step],
    )
    cell, squashed, state = trace[CELL, step], trace[SQUASHED, step], trace[STATE, step]
    before = trace[CELL, max(step - 1, 0)]
    for gate in (let_in, keep, let_out):
        for n in range(len(gate)):
            gate[n] = sigmoid(gate[n])
    for n in range(len(new)):
        new[n] = tanh(new[n])
        cell[n] = let_in[n] * new[n]
    for n in range(len(cell) if step else 0):
        cell[n] += keep[n] * before[n]
    for n in range(len(cell)):
        squashed[n] = tanh(cell[n])
        state[n] = let_out[n] * squashed[n]


@compiled
def _unsquash(trace: Array, step: int, of_state: Array, of_cell: Array) -> None:
    """Each gate's place takes its gradient before squashing, and `of_cell` goes a step back."""
    let_in, keep, new, let_out = (
        trace[LET_IN, step],
        trace[KEEP, step],
        trace[NEW, step],
        trace[LET_OUT, step],
    )
    squashed, before, has_past = (
        trace[SQUASHED, step],
        trace[CELL, max(step - 1, 0)],
        np.float32(step > 0),
    )
    for n in range(len(of_cell)):
        opened, of_this = let_out[n], of_state[n]
        of_cell[n] += of_this * opened * (ONE - squashed[n] * squashed[n])
        let_out[n] = of_this * squashed[n] * opened * (ONE - opened)
    for n in range(len(of_cell)):
        opened, value = let_in[n], new[n]
        let_in[n] = of_cell[n] * value * opened * (ONE - opened)
        new[n] = of_cell[n] * opened * (ONE - value * value)
    for n in range(len(of_cell)):
        kept = keep[n]
        of_cell[n] *= kept
        keep[n] = of_cell[n] * before[n] * has_past * (ONE - kept)


@compiled
def readied(from_input: Array, from_state: Array, bias: Array, other_bias: Array) -> Parts:
    """Torch's four parameters, as `lstm_forward` takes them."""
    both = np.empty(len(bias), np.float32)
    for n in range(len(both)):
        both[n] = bias[n] + other_bias[n]
    return transposed(from_input), transposed(from_state), both


@compiled
def lstm_forward(inputs: Array, ready: Parts, trace: Array) -> None:
    """Fills `trace`, which is [PLANES, steps, rows, units]."""
    from_input, from_state, bias = ready
    _, steps, rows, units = trace.shape
    by_cell = trace.reshape(PLANES, steps, -1)
    for gate in range(GATES):
        plane, its = trace[gate].reshape(-1, units), slice(gate * units, (gate + 1) * units)
        fill_rows(plane, bias[its])
        add_product(plane, inputs.reshape(steps * rows, -1), from_input[:, its])
    for step in range(steps):
        for gate in range(GATES if step else 0):
            its = slice(gate * units, (gate + 1) * units)
            add_product(trace[gate, step], trace[STATE, step - 1], from_state[:, its])
        _squash(by_cell, step)


@compiled
def lstm_backward(
    inputs: Array,
    weights: Parts,
    trace: Array,
    of_states: Array,
    of_inputs: Array,
    of_weights: Parts,
) -> None:
    """Uses up `trace` and `of_states`, and adds to the last two. An empty `of_inputs` is skipped.

    `weights` and `of_weights` are torch's four parameters.
    """
    _, steps, rows, units = trace.shape
    by_cell, of_cell = trace.reshape(PLANES, steps, -1), np.zeros(rows * units, np.float32)
    for step in range(steps - 1, -1, -1):
        _unsquash(by_cell, step, of_states[step].reshape(-1), of_cell)
        for gate in range(GATES if step else 0):
            from_state = weights[1][gate * units : (gate + 1) * units]
            add_product(of_states[step - 1], trace[gate, step], from_state)
    states = trace[STATE].reshape(-1, units)
    for gate in range(GATES):
        of_gate, its = trace[gate].reshape(-1, units), slice(gate * units, (gate + 1) * units)
        add_product(of_weights[0][its], of_gate.T, inputs.reshape(steps * rows, -1))
        add_product(of_weights[1][its], of_gate[rows:].T, states[:-rows])
        add_rows(of_weights[2][its], of_gate)
        if of_inputs.size:
            add_product(of_inputs.reshape(steps * rows, -1), of_gate, weights[0][its])
    copy_into(of_weights[3], of_weights[2])
