"""Gaussian noise from the operating system's cryptographic generator, which takes no seed."""

import os

import numpy as np
from scipy.special import ndtri

from wattshed.protocol.guarantee import UNIT_CLIP
from wattshed.protocol.tensors import Array

BITS = 52


def noised(values: Array, sigma: float) -> Array:
    """Added as doubles and rounded to singles, since a double's last bits can betray the value."""
    bits = np.frombuffer(os.urandom(8 * values.size), np.uint64) >> np.uint64(64 - BITS)
    noise = ndtri((bits + 0.5) / 2**BITS).reshape(values.shape)
    return np.asarray(values + sigma * noise, np.float32)


def unit_sum(by_day: Array) -> Array:
    """Of [days, numbers], each day's scaled to the same length. One that cannot be is left out."""
    with np.errstate(all="ignore"):
        scaled = by_day / np.linalg.norm(by_day.astype(float), axis=1, keepdims=True)
        sound = np.abs(np.linalg.norm(scaled, axis=1) - 1) < 1e-9
    return np.asarray(UNIT_CLIP * scaled[sound].sum(axis=0))
