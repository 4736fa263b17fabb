"""Random draws that the simulators share."""

import numpy as np
import pandas as pd
from numpy.random import Generator

from wattshed.protocol.tensors import Array


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def lagging(values: Array, kept: float, start: float) -> Array:
    """Each step keeps this share of the last, and takes the rest from the values."""
    return (
        pd.Series(np.append(start, values)).ewm(alpha=1 - kept, adjust=False).mean().to_numpy()[1:]
    )


def smeared(values: Array, shares: list[float]) -> Array:
    """Over each step and those after it."""
    return np.convolve(values, shares)[: len(values)]


def drift(rng: Generator, steps: int, memory: float) -> Array:
    """Noise of unit spread that fades over `memory` steps."""
    kept = np.exp(-1 / memory)
    noise = rng.normal(0, np.sqrt(1 - kept**2), steps)
    return lagging(noise / (1 - kept), kept, rng.normal())


def stretches(rng: Generator, days: int, a_year: float, longest: int) -> Array:
    """Whether each day lies in a stretch, such as a trip away."""
    inside = np.zeros(days, bool)
    for start in rng.integers(days, size=rng.poisson(a_year * days / 365)):
        inside[start : start + int(log_uniform(rng, 1, longest))] = True
    return inside
