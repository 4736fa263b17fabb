"""Random draws that the simulators share."""

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

from wattshed.protocol.tensors import Array


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def drift(rng: Generator, steps: int, memory: float) -> Array:
    """Noise of unit spread that fades over `memory` steps."""
    kept = np.exp(-1 / memory)
    noise = rng.normal(0, np.sqrt(1 - kept**2), steps)
    return np.asarray(lfilter([1], [1, -kept], noise, zi=[rng.normal() * kept])[0])


def stretches(rng: Generator, days: int, a_year: float, longest: int) -> Array:
    """Whether each day lies in a stretch, such as a trip away."""
    inside = np.zeros(days, bool)
    for start in rng.integers(days, size=rng.poisson(a_year * days / 365)):
        inside[start : start + int(log_uniform(rng, 1, longest))] = True
    return inside
