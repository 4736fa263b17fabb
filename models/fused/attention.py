"""Scaled dot-product attention within each window, forward and backward.

`asked` is [windows, steps, 3, heads, channels]: queries, keys and values.
"""

import numpy as np

from wattshed.models.fused.compiling import compiled, compiled_as
from wattshed.models.fused.dense import transposed
from wattshed.models.fused.multiplying import add_product, dot
from wattshed.models.fused.squashing import ONE, exp
from wattshed.protocol.tensors import Array


@compiled_as("f4(f4[::1])", fastmath=True)
def _largest(values: Array) -> np.float32:
    largest: np.float32 = values[0]
    for n in range(len(values)):
        largest = values[n] if values[n] > largest else largest
    return largest


@compiled
def attend(asked: Array, shares: Array, found: Array) -> None:
    """Adds to `shares`, [windows, heads, steps, steps], and `found`, which is like the values."""
    windows, steps, _, heads, channels = asked.shape
    scale, ones = np.float32(channels**-0.5), np.ones(steps, np.float32)
    for window in range(windows):
        for head in range(heads):
            its, parts = shares[window, head], asked[window, :, :, head]
            add_product(its, parts[:, 0], transposed(parts[:, 1]))
            for step in range(steps):
                row = its[step]
                largest = _largest(row)
                for n in range(steps):
                    row[n] = exp(scale * (row[n] - largest))
                share = ONE / dot(row, ones)
                for n in range(steps):
                    row[n] *= share
            add_product(found[window, :, head], its, parts[:, 2])


@compiled
def attend_backward(asked: Array, shares: Array, of_found: Array, of_asked: Array) -> None:
    windows, steps, _, heads, channels = asked.shape
    scale = np.float32(channels**-0.5)
    for window in range(windows):
        for head in range(heads):
            its, given = shares[window, head], of_found[window, :, head]
            parts, of_parts = asked[window, :, :, head], of_asked[window, :, :, head]
            add_product(of_parts[:, 2], its.T, given)
            of_odds = np.zeros((steps, steps), np.float32)
            add_product(of_odds, given, transposed(parts[:, 2]))
            for step in range(steps):
                row, of_row = its[step], of_odds[step]
                mean = dot(row, of_row)
                for n in range(steps):
                    of_row[n] = scale * row[n] * (of_row[n] - mean)
            add_product(of_parts[:, 0], of_odds, parts[:, 1])
            add_product(of_parts[:, 1], of_odds.T, parts[:, 0])
