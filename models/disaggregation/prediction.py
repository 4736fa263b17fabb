"""Running a network over a series of any length, from the load alone."""

import numpy as np
import torch

from wattshed.models.disaggregation.examples import plausible_load
from wattshed.models.disaggregation.networks import Network
from wattshed.protocol.tensors import Array

WINDOWS_AT_ONCE = 32


def predict(network: Network, load_w: Array, window_steps: int, wanted: Array) -> Array:
    """[steps] to [steps, appliances] of watts, unknown wherever the load is or it is not `wanted`.

    Windows overlap by half and fade into each other, so the result has no seams.
    """
    load_w = plausible_load(load_w)
    half = window_steps // 2
    halves = -(-len(load_w) // half) + 2
    padded = np.full(halves * half, np.nan, np.float32)
    padded[half : half + len(load_w)] = load_w
    windows = torch.from_numpy(padded).unfold(0, 2 * half, half)
    with_readings = windows.isfinite().any(dim=1).nonzero()[:, 0]
    fade = torch.hann_window(2 * half)[:, None]
    estimate_w = torch.zeros(halves, half, len(network.heads.layers))
    with torch.no_grad():
        for first in range(0, len(with_readings), WINDOWS_AT_ONCE):
            chosen = with_readings[first : first + WINDOWS_AT_ONCE]
            faded_w = network(windows[chosen]) * fade
            estimate_w[chosen] += faded_w[:, :half]
            estimate_w[chosen + 1] += faded_w[:, half:]
    steps_w = estimate_w.flatten(0, 1)[half : half + len(load_w)].numpy()
    return within_load(np.where(wanted, steps_w, np.nan), load_w)


def within_load(estimate_w: Array, load_w: Array) -> Array:
    """Shrink estimates wherever together they exceed what the home used."""
    room = np.maximum(load_w, 0) / np.maximum(np.nansum(estimate_w, axis=1), 1e-6)
    return np.asarray(estimate_w * np.minimum(room, 1)[:, None], np.float32)
