"""Running a network over a series of any length, from the load alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from wattshed.models.disaggregation.networks import Network
from wattshed.protocol.tensors import Array

STEPS_AT_ONCE = 4096
MOST_OVERLAP_STEPS = 60


class Distribution(NamedTuple):
    """Each is [heads, steps]."""

    running: Array  # the chance that it runs
    centre_w: Array
    spread_w: Array

    def quantile_w(self, share: Array | float) -> Array:
        """The power that it stays under with this chance, or 0 where that falls on standby."""
        above = np.minimum((1 - share) / self.running, 1)
        nearer = np.minimum(above, 1 - above)
        with np.errstate(divide="ignore", invalid="ignore"):
            distance_w = self.spread_w * np.log(2 * nearer)
        return np.asarray(np.maximum(self.centre_w + np.copysign(distance_w, 0.5 - above), 0))


def predict(
    network: Network,
    load_w: Array,
    heads: Sequence[str],
    *,
    interval_s: int,
    window_steps: int,
    first_step: int = 0,
) -> Distribution:
    """Windows overlap and fade into each other, so the result has no seams.

    They are laid out from step 0, so a step's answer does not depend on where a file begins.
    """
    overlap = min(window_steps // 2, MOST_OVERLAP_STEPS)
    hop = window_steps - overlap
    before = hop + first_step % hop
    hops = -(-(before + len(load_w)) // hop) + 1
    padded = np.full(hops * hop, np.nan, np.float32)
    padded[before : before + len(load_w)] = load_w
    windows = torch.from_numpy(padded).unfold(0, window_steps, hop)
    rows = [network.heads.names.index(name) for name in heads]
    rise = torch.hann_window(2 * overlap)[:overlap]
    fade = torch.cat([rise, torch.ones(hop - overlap), 1 - rise])
    blend = torch.from_numpy(
        np.zeros((len(Distribution._fields), len(rows), hops, hop), np.float32)
    )
    with torch.inference_mode():
        with_readings = windows.isfinite().any(dim=1).nonzero()[:, 0]
        for chosen in filter(len, with_readings.split(STEPS_AT_ONCE // window_steps)):
            for total, output in zip(blend, network(windows[chosen], interval_s), strict=True):
                faded = output.permute(2, 0, 1)[rows] * fade
                total[:, chosen] += faded[..., :hop]
                total[:, chosen + 1, :overlap] += faded[..., hop:]
    odds, centre, spread = blend.flatten(2)[..., before : before + len(load_w)]
    typical_w = network.heads.typical_w[rows, None]
    outputs = odds.clamp_(min=-30).sigmoid_(), centre.mul_(typical_w), spread.mul_(typical_w)
    return Distribution(*(output.numpy() for output in outputs))
