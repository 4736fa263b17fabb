"""Training examples from simulated homes, as a real meter would have read them."""

import numpy as np
from numpy.random import Generator

from wattshed.models.appliances import SIMULATED, STANDARD_APPLIANCES
from wattshed.models.disaggregation.examples import Batch
from wattshed.models.simulator.households import simulate_home
from wattshed.protocol.sections import DAY_S
from wattshed.protocol.tensors import Array

REMIXED_SHARE = 0.1
GAIN_ERROR = 0.03
SKEWED_SHARE, MOST_SKEW = 0.3, 0.25
NOISY_SHARE, MOST_NOISE = 0.3, 0.04
GAPPY_SHARE = 0.15
# Each appliance adds to the load, solar takes from it, and the unnamed rest comes last.
SIGNS = np.array([1] * len(STANDARD_APPLIANCES) + [-1, 1], np.float32)


class SimulatedHomes:
    def __init__(self, rng: Generator, *, homes: int, steps: int, interval_s: int) -> None:
        self.interval_s = interval_s
        self.parts_w = np.empty((homes, len(SIGNS), steps), np.float32)
        for home in range(homes):
            self.renew(home, rng)

    def renew(self, home: int, rng: Generator) -> None:
        steps = self.parts_w.shape[2]
        start_s = rng.uniform(0, max(2 * DAY_S - steps * self.interval_s, 0))
        power_w = simulate_home(rng, steps=steps, interval_s=self.interval_s, start_s=start_s)
        rest_w = power_w["load"] - sum(power_w[name] for name in STANDARD_APPLIANCES)
        self.parts_w[home] = [*(power_w[name] for name in SIMULATED), rest_w]

    def _parts_w(self, count: int, steps: int, rng: Generator) -> Array:
        """[count, parts, steps]. Some parts come from another home."""
        homes, parts, _ = self.parts_w.shape
        remixed = rng.random((count, parts)) < REMIXED_SHARE
        others = rng.integers(homes, size=(count, parts))
        chosen = np.where(remixed, others, rng.integers(homes, size=(count, 1)))
        windows = np.lib.stride_tricks.sliding_window_view(self.parts_w, steps, axis=2)
        starts = rng.integers(windows.shape[2], size=(count, 1))
        return np.asarray(windows[chosen, np.arange(parts), starts])

    def unnamed_w(self, count: int, steps: int, rng: Generator) -> Array:
        """Loads that are no standard appliance, less what is always on."""
        rest_w = self._parts_w(count, steps, rng)[:, -1]
        return np.asarray(rest_w - rest_w.min(axis=1, keepdims=True))

    def examples(self, count: int, steps: int, rng: Generator, coarser: int = 1) -> Batch:
        """Labelled for each of `SIMULATED`, at an interval `coarser` times the homes' own."""
        parts_w = self._parts_w(count, steps * coarser, rng)
        if coarser > 1:
            parts_w = parts_w.reshape(count, -1, steps, coarser).mean(axis=3)
        gains = (SIGNS * rng.lognormal(0, GAIN_ERROR, (count, len(SIGNS)))).astype(np.float32)
        load_w = _as_metered(np.einsum("eps,ep->es", parts_w, gains), rng)
        labels_w = np.where(np.isfinite(load_w)[:, None], parts_w[:, :-1], np.nan)
        return load_w, np.ascontiguousarray(labels_w.transpose(0, 2, 1))


def _as_metered(load_w: Array, rng: Generator) -> Array:
    """A clock that is a little off the sub-meters', noise, and gaps."""
    count, steps = load_w.shape
    for row in np.flatnonzero(rng.random(count) < SKEWED_SHARE):
        times = np.arange(steps) + rng.uniform(-MOST_SKEW, MOST_SKEW) * rng.random()
        load_w[row] = np.interp(times, np.arange(steps), load_w[row])
    for row in np.flatnonzero(rng.random(count) < NOISY_SHARE):
        load_w[row] *= rng.normal(1, MOST_NOISE * rng.random() ** 2, steps)
    for row in np.flatnonzero(rng.random(count) < GAPPY_SHARE):
        for middle in rng.integers(steps, size=rng.integers(1, 4)):
            half = int((steps / 3) ** rng.random() ** 2) - 1
            load_w[row, max(middle - half, 0) : middle + half + 1] = np.nan
    return load_w
