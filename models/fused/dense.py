"""A linear layer, or a convolution over time, forward and backward. Channels come last."""

import numpy as np

from wattshed.models.fused.compiling import compiled, compiled_as
from wattshed.models.fused.multiplying import add_product
from wattshed.protocol.tensors import Array


@compiled
def copy_into(target: Array, source: Array) -> None:
    """numba's own slice assignment is slow, both to compile and to run."""
    for n in range(len(target)):
        target[n] = source[n]


@compiled_as("f4[:, ::1](f4[:, :])")
def transposed(matrix: Array) -> Array:
    result = np.empty((matrix.shape[1], matrix.shape[0]), np.float32)
    for first in range(0, matrix.shape[1], 16):  # a cache line of each row at a time
        for row in range(matrix.shape[0]):
            for column in range(first, min(first + 16, matrix.shape[1])):
                result[column, row] = matrix[row, column]
    return result


@compiled
def fill_rows(rows: Array, bias: Array) -> None:
    cells, filled = rows.reshape(-1), len(bias)
    copy_into(cells[:filled], bias)
    while filled < len(cells):  # by doubling, so that narrow rows are vectorised too
        copy_into(cells[filled : 2 * filled], cells)
        filled *= 2


@compiled_as("void(f4[:], f4[:, ::1])")
def add_rows(total: Array, rows: Array) -> None:
    """Sixteen at a time, for the same reason."""
    width, cells = len(total), rows.reshape(-1)
    several = np.zeros(16 * width, np.float32)
    for first in range(0, len(cells), len(several)):
        part = cells[first : first + len(several)]
        for n in range(len(part)):
            several[n] += part[n]
    for row in range(16):
        for n in range(width):
            total[n] += several[row * width + n]


@compiled
def _overlap(steps: int, tap: int, taps: int, dilation: int) -> tuple[int, int, int]:
    """The steps whose neighbour at this tap lies inside the window, and how far off that is."""
    shift = (tap - taps // 2) * dilation
    first = min(max(-shift, 0), steps)
    return first, max(min(steps - shift, steps), first), shift


@compiled
def dense_forward(inputs: Array, weight: Array, bias: Array, dilation: int, outputs: Array) -> None:
    """`inputs` is [windows, steps, channels], and `weight` [outputs, taps * channels]."""
    windows, steps, channels = inputs.shape
    taps, turned = weight.shape[1] // channels, transposed(weight)
    for window in range(windows):
        fill_rows(outputs[window], bias)
        for tap in range(taps):
            first, end, shift = _overlap(steps, tap, taps, dilation)
            add_product(
                outputs[window, first:end],
                inputs[window, first + shift : end + shift],
                turned[tap * channels : (tap + 1) * channels],
            )


@compiled_as(
    "void(f4[:, :, ::1], f4[:, ::1], i8, f4[:, :, ::1], f4[:, :, ::1], f4[:, :, :], f4[:, :])"
)
def dense_backward(
    inputs: Array,
    weight: Array,
    dilation: int,
    of_outputs: Array,
    of_inputs: Array,
    of_weight: Array,
    of_bias: Array,
) -> None:
    """Adds to the last three. An empty `of_inputs` is skipped, and the others are by group."""
    windows, steps, channels = inputs.shape
    taps = weight.shape[1] // channels
    for window in range(windows):
        group = window * len(of_weight) // windows
        add_rows(of_bias[group], of_outputs[window])
        for tap in range(taps):
            first, end, shift = _overlap(steps, tap, taps, dilation)
            its, read = (
                slice(tap * channels, (tap + 1) * channels),
                slice(first + shift, end + shift),
            )
            of_these = of_outputs[window, first:end]
            add_product(of_weight[group, :, its], of_these.T, inputs[window, read])
            if of_inputs.size:
                add_product(of_inputs[window, read], of_these, weight[:, its])


@compiled
def add_rectified(inputs: Array, outputs: Array, passed: Array) -> None:
    """`outputs` becomes `inputs + relu(outputs)`. All are flat."""
    for n in range(len(outputs)):
        passed[n] = outputs[n] > 0
        outputs[n] = inputs[n] + (np.float32(0) if outputs[n] < 0 else outputs[n])
