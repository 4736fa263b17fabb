"""Adam with a clipped gradient, on all weights as one vector."""

import numpy as np

from wattshed.models.fused.compiling import compiled
from wattshed.models.fused.multiplying import dot
from wattshed.protocol.tensors import Array

MAX_GRADIENT_NORM = 1.0
MEAN_DECAY, SQUARE_DECAY = 0.9, 0.999


@compiled
def adam_step(weights: Array, gradient: Array, moments: Array, rate: float, step: int) -> None:
    """`moments` is [2, weights], zero before step 1."""
    single, means, squares = np.float32, moments[0], moments[1]
    scale = single(min(MAX_GRADIENT_NORM / (np.sqrt(dot(gradient, gradient)) + 1e-6), 1))
    size, unbiased = single(rate / (1 - MEAN_DECAY**step)), single((1 - SQUARE_DECAY**step) ** -0.5)
    for n in range(len(weights)):
        slope = scale * gradient[n]
        means[n] += single(1 - MEAN_DECAY) * (slope - means[n])
        squares[n] += single(1 - SQUARE_DECAY) * (slope * slope - squares[n])
        weights[n] -= size * means[n] / (np.sqrt(squares[n]) * unbiased + single(1e-8))
