"""Batches for a home's training: its own examples, remixed, beside simulated ones."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from wattshed.models.appliances import SIMULATED, facts_of, heads_for
from wattshed.models.disaggregation.context import STEPS_A_BLOCK
from wattshed.models.disaggregation.examples import Batch, Examples
from wattshed.models.disaggregation.simulated import SimulatedHomes
from wattshed.protocol.plan import DisaggregationPlan
from wattshed.protocol.sections import DAY_S
from wattshed.protocol.tensors import Array

RESCALING = (0.9, 1.1)
RUNNING_DONOR_SHARE = 0.25
DISTRACTED_SHARE = 0.15


def _shifted(batch: Batch, most_steps: int, rng: Generator) -> Batch:
    """Turn each window round by some steps, so that nothing is learnt of where windows begin."""
    count, steps = batch[0].shape
    rows = np.arange(count)[:, None]
    order = (np.arange(steps) + rng.integers(most_steps, size=(count, 1))) % steps
    return batch[0][rows, order], batch[1][rows, order]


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


def by_head(labels_w: Array, names: tuple[str, ...], heads: list[str]) -> Array:
    head_w = np.full((*labels_w.shape[:2], len(heads)), np.nan, np.float32)
    head_w[..., [heads.index(name) for name in names]] = labels_w
    return head_w


def batches(
    examples: Examples,
    simulated: SimulatedHomes | None,
    simulated_share: float,
    plan: DisaggregationPlan,
    rng: Generator,
) -> Iterator[Batch]:
    """Labelled by head. Simulated examples keep every standard head from being forgotten."""
    training, appliances = plan.training, plan.data.appliances
    heads, steps = heads_for(appliances), examples.load_w.shape[1]
    most_shift = steps if steps * plan.data.interval_s == DAY_S else STEPS_A_BLOCK
    running = np.asarray((examples.appliance_w > facts_of(appliances).on_w).any(axis=1))
    size = len(examples) if training.batch_size == "all" else training.batch_size
    simulated_count = int(size * simulated_share) if simulated else 0
    while True:
        chosen = (
            np.arange(size)
            if training.batch_size == "all"
            else rng.integers(len(examples), size=size - simulated_count)
        )
        batch = examples.load_w[chosen], examples.appliance_w[chosen]
        if training.swap_share:
            batch = _swap_appliances(batch, examples, running, training.swap_share, rng)
            batch = _shifted(batch, most_shift, rng)
        load_w, head_w = batch[0], by_head(batch[1], appliances, heads)
        if simulated and simulated_count:
            # Otherwise any large load that a home rarely shows is taken for its dryer.
            distracted = rng.random((len(load_w), 1)) < DISTRACTED_SHARE
            load_w = load_w + simulated.unnamed_w(len(load_w), steps, rng) * distracted
            more_w, labels_w = simulated.examples(simulated_count, steps, rng)
            load_w = np.concat([load_w, more_w])
            head_w = np.concat([head_w, by_head(labels_w, SIMULATED, heads)])
        yield load_w, head_w
