"""Tables 2 to 7 of Meng, Xie and Xie: precision and RMSE by house, on each one's last 10%.

Their figures can be matched only by a network that is given the sub-meter's previous reading.
So the tables are made twice: from the mains alone, and fed that way at REDD's own 3 seconds.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from parts.arms import FEDERATED, FINE_TUNED, KEPT, LOCAL, POOLED, own_home_arms
from parts.real_homes import APPLIANCES, OWN, RealHomes, parts_of, read_home, redd_files
from wattshed.models.appliances import facts_of
from wattshed.models.disaggregation.examples import Series
from wattshed.models.disaggregation.scores import score_sums, scores_from
from wattshed.models.schedule import falling_rates
from wattshed.models.training import train
from wattshed.models.weights import load_weights, seeded, weights_of
from wattshed.protocol.sections import Data
from wattshed.protocol.tensors import Array, Tensors
from wattshed.protocol.updates import apply_updates, make_update

SHARES = {"validation_share": 0.2, "test_share": 0.1}
REPORTED = ("dishwasher", "fridge", "washer", "lights")
SCALES_W = np.append(facts_of(APPLIANCES).typical_w, np.float32(1000))  # the mains comes last
ROUNDS, LOCAL_STEPS, RATE = 20, 40, 0.01
WINDOW, BATCH, WIDTH = 32, 32, 40


class FedDeepAR(nn.Module):
    """To the letter: a Gaussian, from the mains and the true previous values."""

    def __init__(self) -> None:
        super().__init__()
        self.recurrence = nn.LSTM(len(SCALES_W), WIDTH, num_layers=2, batch_first=True)
        self.head = nn.Linear(WIDTH, 2 * len(APPLIANCES))

    def forward(self, scaled: Tensor) -> tuple[Tensor, Tensor]:
        """For each step but the first."""
        given = torch.cat([scaled[:, :-1, :-1], scaled[:, 1:, -1:]], dim=-1).nan_to_num()
        mean, spread = self.head(self.recurrence(given)[0]).chunk(2, dim=-1)
        return mean, nn.functional.softplus(spread) + 0.01

    def losses(self, scaled: Tensor) -> Tensor:
        (mean, spread), true = self(scaled), scaled[:, 1:, :-1]
        surprise = ((true.nan_to_num() - mean) / spread).square() / 2 + spread.log()
        return (surprise * spread.detach() * true.isfinite()).mean(dim=(1, 2))


def _scaled(homes: Sequence[Series]) -> Tensor:
    both_w = np.concat([np.column_stack([home.appliance_w, home.load_w]) for home in homes])
    return torch.tensor(both_w / SCALES_W)


def _fed_arms(training: list[Series], tests: list[Series]) -> dict[str, list[Array]]:
    network = seeded(FedDeepAR, 0)
    start, rng = weights_of(network), np.random.default_rng(0)
    rates, own = falling_rates(RATE, ROUNDS * LOCAL_STEPS), [_scaled([one]) for one in training]

    def batches(scaled: Tensor) -> Iterator[list[Tensor]]:
        while True:
            yield [scaled[rng.integers(len(scaled) - WINDOW, size=(BATCH, 1)) + np.arange(WINDOW)]]

    def trained(weights: Tensors, scaled: Tensor, rates: Sequence[float]) -> Tensors:
        load_weights(network, weights)
        train(network, FedDeepAR.losses, batches(scaled), rates)
        return weights_of(network)

    def estimate(weights: Tensors, home: Series) -> Array:
        load_weights(network, weights)
        with torch.no_grad():
            mean = network(_scaled([home])[None])[0][0].clamp(min=0).numpy()
        return np.vstack([mean[:1] * np.nan, mean]) * SCALES_W[:-1]

    shared = start
    for round_rates in np.reshape(rates, (ROUNDS, -1)).tolist():
        updates = [
            make_update(
                shared, trained(shared, one, round_rates), dict.fromkeys(start, len(one)), 0
            )
            for one in own
        ]
        shared = apply_updates(
            shared, {name: sum(one[name] for one in updates) for name in updates[0]}
        )
    arms = {
        LOCAL: [trained(start, one, rates) for one in own],
        POOLED: [trained(start, _scaled(training), np.repeat(rates, len(own)).tolist())] * len(own),
        FEDERATED: [shared] * len(own),
        FINE_TUNED: [trained(shared, one, rates[len(rates) // 2 :]) for one in own],
    }
    return {arm: [*map(estimate, weights, tests, strict=True)] for arm, weights in arms.items()}


def _rows(given: str, arms: dict[str, list[Array]], tests: list[Series]) -> dict[tuple, dict]:
    rows = {}
    for arm, estimates_w in arms.items():
        for house, (estimate_w, test) in enumerate(zip(estimates_w, tests, strict=True), 1):
            scores = scores_from(score_sums(estimate_w, test, APPLIANCES), APPLIANCES).appliances
            rows[house, given, arm] = {
                (name, measure): getattr(scores[name], measure)
                for name in filter(scores.__contains__, REPORTED)
                for measure in ("precision", "rmse_w")
            }
    return rows


def print_paper_tables(homes: RealHomes, scratch: Path) -> None:
    tests = parts_of(homes.redd, Data(**SHARES))[2]
    arms = own_home_arms(homes, scratch / "paper", 0, pooled=True, **SHARES)
    ours = {
        arm: [one(test.load_w)[0] for one, test in zip(method[OWN], tests, strict=True)]
        for arm, method in arms.items()
        if arm != KEPT
    }
    rows = _rows("mains alone, 60 s", ours, tests)
    training, _, tests = parts_of([read_home(path, 3) for path in redd_files()], Data(**SHARES))
    repeated = [np.vstack([one.appliance_w[:1] * np.nan, one.appliance_w[:-1]]) for one in tests]
    rows |= _rows(
        "sub-meter-fed, 3 s", _fed_arms(training, tests) | {"repeat last": repeated}, tests
    )
    for house, table in pd.DataFrame(rows).T.astype(float).groupby(level=0):
        print(f"\nTable {house + 1}: house {house}")
        print(table.droplevel(0).dropna(axis="columns", how="all").round(3).to_string(na_rep="-"))
