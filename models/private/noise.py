"""Gaussian noise from the operating system's cryptographic generator, which takes no seed."""

import os

import numpy as np
from scipy.special import ndtri

from wattshed.protocol.guarantee import UNIT_CLIP
from wattshed.protocol.tensors import Array

# A uniform number of 256 bits reaches 18 σ into the tail, well past any shift that a plan allows.
PLACES = 2.0 ** (-64 * np.arange(1, 5))


def noised(values: Array, sigma: float) -> Array:
    """Added as doubles and rounded to singles, since a double's last bits can betray the value."""
    random = os.urandom(8 * (1 + len(PLACES)) * values.size)
    signs, *words = np.frombuffer(random, np.uint64).reshape(1 + len(PLACES), -1)
    noise = np.copysign(ndtri((PLACES @ words + PLACES[-1]) / 2), signs.view(np.int64))
    return np.asarray(values + sigma * noise.reshape(values.shape), np.float32)


def unit_sum(by_day: Array) -> Array:
    """Of [days, numbers], each day's scaled to the same length. One that cannot be is left out."""
    with np.errstate(all="ignore"):
        scaled = by_day / np.linalg.norm(by_day.astype(float), axis=1, keepdims=True)
        sound = np.abs(np.linalg.norm(scaled, axis=1) - 1) < 1e-9
    return np.asarray(UNIT_CLIP * scaled[sound].sum(axis=0))
