"""One day's stored readings against the sums before noise, through a real site's whole pipeline."""

from dataclasses import replace
from datetime import timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import NETWORKS, UTC, private_plan, private_readings, shaken_weights

from wattshed.datasites.days import daily_hours, midnights_s
from wattshed.datasites.queries import Query
from wattshed.datasites.readings import Readings
from wattshed.datasites.requests import Approval, Request, Scope
from wattshed.datasites.site import Site
from wattshed.datasites.tasks import part_in
from wattshed.models.private import choice, dp_sgd
from wattshed.protocol import guarantee
from wattshed.protocol.accounting import Days
from wattshed.protocol.messages import Header
from wattshed.protocol.request import standard_files

CHANGES = {
    "missing": lambda values, rng: values * np.nan,
    "one NaN": lambda values, rng: np.where(np.arange(len(values)) == 5, np.nan, values),
    "zero": lambda values, rng: 0 * values,
    "other": lambda values, rng: rng.lognormal(6, 2, len(values)),
    "exporting": lambda values, rng: -rng.lognormal(6, 2, len(values)),
    "huge": lambda values, rng: 10.0 ** rng.uniform(0, 308, len(values)),
    "large": lambda values, rng: 10.0 ** rng.uniform(0, 12, len(values)),
    "infinite": lambda values, rng: np.where(rng.random(len(values)) < 0.2, np.inf, values),
    "rows gone": None,
    "longer rows": None,
}
ZONES = UTC, ZoneInfo("Asia/Kolkata"), ZoneInfo("America/New_York")  # whose clocks change on day 6
CENTROIDS = {"periods": np.zeros(1), "counts": np.array([3.0])}
CENTROIDS["centroids"] = np.random.default_rng(0).normal(size=(3, 168))


def with_day_changed(readings, plan, zone, day, change, seed):
    date = plan.data.first_day + timedelta(day)
    start_s, end_s = midnights_s(Days(date, date), zone)
    rows, rng = (
        (start_s <= readings.start_s) & (readings.start_s < end_s),
        np.random.default_rng(seed),
    )
    if change == "rows gone":
        kept = {name: values[~rows] for name, values in readings.columns.items()}
        return Readings(readings.start_s[~rows], readings.duration_s[~rows], kept)
    if change == "longer rows":
        return replace(readings, duration_s=readings.duration_s * np.where(rows, 1.4, 1))
    columns = {name: values.copy() for name, values in readings.columns.items()}
    for values in columns.values():
        values[rows] = CHANGES[change](values[rows], rng)
    return replace(readings, columns=columns)


def sums_before_noise(folder, plan, readings, zone, weights):
    """By kind of release, with the σ that each was about to get."""
    site = Site.create(folder, zone)
    site.store.add(readings)
    scope = Scope(imports=site.store.imports(), span_s=(0, 0))
    approval = Approval(
        digest="", expires_s=0, scope=scope, traces=False, forecasts=False, by_rule=False
    )
    files = standard_files(plan)
    part = part_in(site, Request(1, "", "a", files, "approved", "", approval, None, ""))
    found, seen = {}, []
    with pytest.MonkeyPatch.context() as patch:
        for module in (dp_sgd, choice):
            patch.setattr(
                module,
                "noised",
                lambda values, sigma: seen.append((values.copy(), sigma)) or values,
            )
        for kind in guarantee.charges_of(plan):
            header = Header(study="a", digest="0" * 64, kind=kind, round=1, attempt=1)
            part.answer(Query("", header, CENTROIDS if kind == "match" else weights))
            found[kind] = np.concat([values.ravel() for values, _ in seen]), {s for _, s in seen}
            seen.clear()
    return found


def shares_of_the_sensitivity(folders, network, day, change, seed=0, zone=UTC, wild=False):
    plan = private_plan(**NETWORKS[network], clustering={"method": "clustered"})
    weights = {name: one * (30 if wild else 1) for name, one in shaken_weights(plan, seed).items()}
    readings = private_readings(plan, seed)
    neighbour = with_day_changed(readings, plan, zone, day, change, seed)
    before, after = (
        sums_before_noise(folders.mktemp("site"), plan, one, zone, weights)
        for one in (readings, neighbour)
    )
    shares = {}
    for kind, charge in guarantee.charges_of(plan).items():
        (sigma,) = before[kind][1] | after[kind][1]
        assert sigma == pytest.approx(charge.sigma)
        moved = np.linalg.norm(before[kind][0] - after[kind][0])
        if charge.days.first <= plan.data.first_day + timedelta(day) <= charge.days.last:
            shares[kind] = moved / charge.sensitivity
        else:
            assert moved == 0, f"{kind} read a day that it does not charge"
    return shares


@pytest.mark.parametrize("network", NETWORKS)
@settings(max_examples=12)
@given(
    day=st.integers(-1, 14),
    change=st.sampled_from(list(CHANGES)),
    seed=st.integers(0, 99),
    zone=st.sampled_from(ZONES),
    wild=st.booleans(),
)
def test_one_day_moves_no_sum_by_more_than_its_sensitivity(tmp_path_factory, network, **case):
    shares = shares_of_the_sensitivity(tmp_path_factory, network, **case)
    assert all(share <= 1 + 1e-5 for share in shares.values()), shares


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("network", ["forecast lstm", "disaggregate deepar"])
def test_every_kind_of_change_to_a_training_day_is_bounded(tmp_path_factory, network, change):
    assert shares_of_the_sensitivity(tmp_path_factory, network, 4, change)["train"] <= 1


@pytest.mark.parametrize("network", ["forecast lstm", "disaggregate deepar"])
def test_that_check_fails_without_clipping(tmp_path_factory, monkeypatch, network):
    def accumulate(optimizer):
        for one in optimizer.params:
            one.summed_grad = one.grad_sample.sum(0)

    monkeypatch.setattr(dp_sgd.OwnNoise, "clip_and_accumulate", accumulate)
    assert shares_of_the_sensitivity(tmp_path_factory, network, 4, "other")["train"] > 1


def test_that_check_fails_if_m_is_understated(tmp_path_factory, monkeypatch):
    def largest():
        return max(
            shares_of_the_sensitivity(tmp_path_factory, "forecast stl-lstm", 3, "other", seed)[
                "train"
            ]
            for seed in range(3)
        )

    assert largest() <= 1
    monkeypatch.setattr(guarantee, "days_touched", lambda plan: 1)
    assert largest() > 1


def test_an_hour_that_clocks_repeat_at_midnight_is_not_read_as_the_next_days():
    """Until 2021, Moldova's clocks went back at midnight UTC."""
    plan = private_plan(
        task="forecast",
        data={"first_day": "2021-10-25", "first_test_day": None, "last_day": "2021-11-07"},
    )
    readings, days = private_readings(plan), Days(plan.data.first_day, plan.data.last_day)
    changed = with_day_changed(readings, plan, UTC, 5, "other", 0)
    (before, starts), (after, _) = (
        daily_hours([one], days, UTC, "MD") for one in (readings, changed)
    )
    differs = np.flatnonzero(~np.isclose(before.demand_w, after.demand_w, equal_nan=True))
    assert differs.tolist() == list(range(starts[5], starts[6]))
    assert starts[6] - starts[5] == 23
