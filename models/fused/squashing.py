"""Smooth functions, to about 1e-7. A call to the C library's would keep a loop from vectorising."""

import math

import numpy as np

from wattshed.models.fused.compiling import compiled

ONE, TWO = np.float32(1), np.float32(2)
LOG2_E, LARGEST = np.float32(math.log2(math.e)), np.float32(60)
ROUNDER = np.float32(1.5 * 2**23)  # added to a number, it leaves the whole part in the last bits
POWER_SERIES = tuple(np.float32(math.log(2) ** n / math.factorial(n)) for n in reversed(range(7)))


@compiled
def exp(value: np.float32) -> np.float32:
    """Between 2 to the -60 and to the 60."""
    exponent = LOG2_E * value
    exponent = LARGEST if exponent > LARGEST else -LARGEST if exponent < -LARGEST else exponent
    rounded = exponent + ROUNDER
    rest, power = exponent - (rounded - ROUNDER), np.float32(0)
    for term in POWER_SERIES:
        power = power * rest + term
    return power * np.int32((np.float32(rounded).view(np.int32) + 127) << 23).view(np.float32)


@compiled
def sigmoid(value: np.float32) -> np.float32:
    return ONE / (ONE + exp(-value))


@compiled
def tanh(value: np.float32) -> np.float32:
    return TWO * sigmoid(TWO * value) - ONE
