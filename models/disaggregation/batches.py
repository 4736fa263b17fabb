"""Batches for a home's training: its own examples, remixed, beside simulated ones."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from wattshed.models.appliances import facts_of
from wattshed.models.disaggregation.examples import Examples
from wattshed.models.households import SIMULATED_APPLIANCES, simulate_home
from wattshed.protocol.plan import DisaggregationPlan
from wattshed.protocol.tensors import Array

Batch = tuple[Array, Array]  # load_w [examples, steps], appliance_w [examples, steps, appliances]

SIMULATED_HOMES = 100
WINDOWS_PER_SIMULATED_HOME = 12
RESCALING = (0.8, 1.25)
RUNNING_DONOR_SHARE = 0.25
DISTRACTED_SHARE = 0.3


def simulated_examples(plan: DisaggregationPlan, rng: Generator) -> Batch:
    """Windows of many mock homes. An appliance that the simulator lacks is left unknown."""
    window_steps, appliances = plan.model.window_steps, plan.data.appliances
    steps = window_steps * WINDOWS_PER_SIMULATED_HOME
    homes = [
        simulate_home(rng, steps=steps, interval_s=plan.data.interval_s)
        for _ in range(SIMULATED_HOMES)
    ]

    def windows(name: str) -> Array:
        if name not in {"mains", *SIMULATED_APPLIANCES}:
            return np.full_like(windows("mains"), np.nan)
        return np.array([home[name] for home in homes], np.float32).reshape(-1, window_steps)

    return windows("mains"), np.stack([windows(name) for name in appliances], axis=-1)


def _swap_appliances(
    batch: Batch, examples: Examples, running: Array, share: float, rng: Generator
) -> Batch:
    """Replace appliance traces by rescaled ones from other times, and move the load to match.

    A home has only a few runs of each machine; this shows each against many backgrounds.
    """
    load_w, appliance_w = (array.copy() for array in batch)
    count = len(load_w)
    for column in np.flatnonzero(examples.metered):
        donors = rng.integers(len(examples), size=count)
        if len(runs := np.flatnonzero(running[:, column])):
            favoured = rng.random(count) < RUNNING_DONOR_SHARE
            donors = np.where(favoured, rng.choice(runs, count), donors)
        new_w = examples.appliance_w[donors, :, column] * rng.uniform(*RESCALING, (count, 1))
        change_w = new_w - appliance_w[..., column]
        change_w = np.nan_to_num(change_w) * (rng.random((count, 1)) < share)
        appliance_w[..., column] += change_w
        load_w += change_w
    return load_w, appliance_w


def _add_distractions(batch: Batch, simulated: Batch, rng: Generator) -> Batch:
    """Add simulated loads that are none of the plan's appliances to some windows.

    Otherwise any large load that a home rarely shows is taken for its dryer.
    """
    count = len(batch[0])
    donors = rng.integers(len(simulated[0]), size=count)
    rest_w = simulated[0][donors] - np.nansum(simulated[1][donors], axis=2)
    rest_w -= rest_w.min(axis=1, keepdims=True)
    return batch[0] + rest_w * (rng.random((count, 1)) < DISTRACTED_SHARE), batch[1]


def batches(
    examples: Examples, simulated: Batch | None, plan: DisaggregationPlan, rng: Generator
) -> Iterator[Batch]:
    training = plan.training
    running = np.asarray((examples.appliance_w > facts_of(plan.data.appliances).on_w).any(axis=1))
    metered = examples.metered
    size = len(examples) if training.batch_size == "all" else training.batch_size
    simulated_count = int(size * training.simulated_share) if simulated else 0
    while True:
        chosen = (
            np.arange(size)
            if training.batch_size == "all"
            else rng.integers(len(examples), size=size - simulated_count)
        )
        batch = examples.load_w[chosen], examples.appliance_w[chosen]
        if training.swap_share:
            batch = _swap_appliances(batch, examples, running, training.swap_share, rng)
        if simulated:
            chosen = rng.integers(len(simulated[0]), size=simulated_count)
            labels_w = np.where(metered, simulated[1][chosen], np.nan)
            batch = np.concat([batch[0], simulated[0][chosen]]), np.concat([batch[1], labels_w])
            batch = _add_distractions(batch, simulated, rng)
        yield batch
