"""The starting model, trained on simulated homes alone so that every real one is a fair test.

`python -m wattshed.models.disaggregation.pretraining [--device cuda]` rebuilds it.
"""

import argparse
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from wattshed.models.disaggregation.calibration import (
    COARSE_S,
    UNCALIBRATED,
    calibrated,
    calibration_of,
    with_calibration,
    with_doubt,
)
from wattshed.models.disaggregation.examples import Series, window_steps_of
from wattshed.models.disaggregation.networks import build_network
from wattshed.models.disaggregation.simulated import SimulatedHomes
from wattshed.models.disaggregation.starting import (
    INTERVALS_S,
    STARTING_MODEL,
    network_for,
    standard_model,
)
from wattshed.models.fused.adam import MAX_GRADIENT_NORM
from wattshed.models.weights import weights_of
from wattshed.protocol.sections import DAY_S, DisaggregationModel
from wattshed.protocol.tensors import Tensors, flattened, to_bytes

LEARNING_RATE = 0.003
RATE_SHAPE = {0: 0.01, 0.01: 1, 0.3: 1, 1: 0}  # its share, by the share of steps taken
MIN_MUON_SIDE = 16
POOL = 3000
CALIBRATION_HOMES, CALIBRATION_DAYS = 200, 7
# In log-odds. Toasters and coffee makers look much the same, so where a microwave is seldom used,
# a near-even call is mostly a false alarm. This much adds under 2% to its error on simulated homes.
MICROWAVE_DOUBT = 0.75
MOST_OF_TRIVIAL = 0.75  # strict, since real homes are harder than the simulated ones


class Course(NamedTuple):
    """How one of the starting model's networks learns."""

    intervals_s: Sequence[int]
    days_a_home: int
    examples_a_batch: int
    steps: int


COURSES = {
    "fine": Course((60,), 2, 32, 24_000),
    "coarse": Course((300, 600, 900, 900, 1800, 1800, 1800, 3600, 3600), 4, 96, 12_000),
}


def _batches(course: Course, rng: Generator, device: str) -> Iterator[tuple[Tensor, Tensor, int]]:
    finest_s = min(course.intervals_s)
    steps = course.days_a_home * DAY_S // finest_s
    homes = SimulatedHomes(rng, homes=min(POOL, course.steps), steps=steps, interval_s=finest_s)
    while True:
        homes.renew(int(rng.integers(len(homes.parts_w))), rng)
        interval_s = int(rng.choice(course.intervals_s))
        window_steps = window_steps_of(DisaggregationModel(), interval_s)
        batch = homes.examples(course.examples_a_batch, window_steps, rng, interval_s // finest_s)
        load_w, head_w = (torch.from_numpy(part).to(device) for part in batch)
        yield load_w, head_w, interval_s


def _optimizers(parameters: list[nn.Parameter]) -> list[torch.optim.Optimizer]:
    """Muon learns more from each batch than Adam, but only suits the matrices of inner layers."""
    inner = [one for one in parameters if one.ndim == 2 and min(one.shape) >= MIN_MUON_SIDE]
    rest = [one for one in parameters if not any(one is matrix for matrix in inner)]
    muon = torch.optim.Muon(inner, weight_decay=0.05, ns_steps=4, adjust_lr_fn="match_rms_adamw")
    return [muon, torch.optim.Adam(rest, fused=True)]


def pretrained(course: Course, device: str = "cpu") -> Tensors:
    """With the stock layers, which run on any device and in half precision."""
    network = build_network(DisaggregationModel(), []).to(device)
    optimizers = _optimizers(list(network.parameters()))
    shares = np.interp(np.linspace(0, 1, course.steps), [*RATE_SHAPE], [*RATE_SHAPE.values()])
    batches = _batches(course, np.random.default_rng(0), device)
    for share, (load_w, head_w, interval_s) in zip(shares.tolist(), batches, strict=False):
        network.zero_grad()
        with torch.autocast(device, torch.bfloat16):
            loss = network.losses(load_w, head_w, interval_s).mean()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), MAX_GRADIENT_NORM, foreach=True)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * share
            optimizer.step()
    return weights_of(network.cpu())


def _calibration(weights: Tensors, interval_s: int) -> Tensors:
    """From simulated homes that the network has not seen."""
    rng, model, sums = np.random.default_rng(1), standard_model(weights, interval_s), []
    steps = CALIBRATION_DAYS * DAY_S // interval_s
    for _ in range(CALIBRATION_HOMES):
        home = SimulatedHomes(rng, homes=1, steps=steps, interval_s=interval_s)
        (load_w,), (labels_w,) = home.examples(1, steps, rng)
        days = np.arange(steps) * interval_s // DAY_S
        series = Series(load_w, labels_w[:, : len(model.appliances)], days)
        sums.append(model.sums(series, for_calibration=True))
    found = weights
    for name in model.appliances:  # until it proves itself
        found = with_calibration(found, name, folded=float(interval_s >= COARSE_S))
    found = calibrated(found, np.sum(sums, 0), model.appliances, interval_s, MOST_OF_TRIVIAL)
    for name in model.appliances:  # the simulator may widen a band, but is too easy to narrow one
        tail = min(calibration_of(found, name).tail, UNCALIBRATED.tail)
        found = with_calibration(found, name, tail=tail)
    return {name: tensor for name, tensor in found.items() if tensor is not weights[name]}


def packed(networks: dict[str, Tensors]) -> bytes:
    """In half precision, which halves the file."""
    networks = networks | {"fine": with_doubt(networks["fine"], "microwave", MICROWAVE_DOUBT)}
    groups = {
        network: {name: tensor.astype(np.float16) for name, tensor in weights.items()}
        for network, weights in networks.items()
    }
    for interval_s in INTERVALS_S:
        groups[str(interval_s)] = _calibration(networks[network_for(interval_s)], interval_s)
    return to_bytes(flattened(groups))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Rebuild the starting model.")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    device = parser.parse_args().device
    torch.set_num_threads(1)
    networks = {name: pretrained(course, device) for name, course in COURSES.items()}
    STARTING_MODEL.write_bytes(packed(networks))
