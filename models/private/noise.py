"""Gaussian noise from the operating system's cryptographic generator, which takes no seed."""

import math
import os

import numpy as np
from scipy.special import ndtri

from wattshed.protocol.guarantee import UNIT_CLIP
from wattshed.protocol.tensors import Array

WORD = 2.0**-64
# A uniform number of 256 bits reaches 18 σ into the tail, well past any shift that a plan allows.
PLACES = WORD ** np.arange(1, 5)
FULL = 2**53  # a first word of this size fills a double, so that later ones would change nothing


def _words(*shape: int) -> Array:
    return np.frombuffer(os.urandom(8 * math.prod(shape)), np.uint64).reshape(shape)


def noised(values: Array, sigma: float) -> Array:
    """Added as doubles and rounded to singles, since a double's last bits can betray the value."""
    first = _words(values.size)
    uniform, small = first * WORD, np.flatnonzero(first < FULL)
    uniform[small] += PLACES[1:] @ _words(len(PLACES) - 1, len(small)) + PLACES[-1]
    signs = np.frombuffer(os.urandom(values.size), np.int8)
    noise = np.copysign(ndtri(uniform / 2), signs)
    return np.asarray(values + sigma * noise.reshape(values.shape), np.float32)


def unit_sum(by_day: Array) -> Array:
    """Of [days, numbers], each day's scaled to the same length. One that cannot be is left out."""
    with np.errstate(all="ignore"):
        scaled = by_day / np.linalg.norm(by_day.astype(float), axis=1, keepdims=True)
        sound = np.abs(np.linalg.norm(scaled, axis=1) - 1) < 1e-9
    return np.asarray(UNIT_CLIP * scaled[sound].sum(axis=0))
