"""Each site's batches. Only here does the peer use Wattshed, so that the data is the very same."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from functools import cache
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from peer.folder import Array
from peer.networks import DeepAR, Network, StlLSTM
from peer.training import Batch, Privacy
from wattshed.datasites.hours import hours_of
from wattshed.datasites.readers import read_meter_file
from wattshed.datasites.readings import LOAD, Readings, Span, grid_edges_s, local_dates, on_grid
from wattshed.models.appliances import SIMULATED, facts_of
from wattshed.models.disaggregation.calibration import appliance_of
from wattshed.models.disaggregation.examples import (
    Series,
    cut_examples,
    window_steps_of,
    without_outliers,
)
from wattshed.models.disaggregation.features import FEATURE_COUNT, features_of
from wattshed.models.forecasting.history import DAY, DAY_TYPES, WEEK, History
from wattshed.models.forecasting.stl import stl_filters
from wattshed.models.forecasting.views import INDOOR_HOURS, Views, views_at
from wattshed.models.schedule import decayed, split_by_time
from wattshed.protocol.guarantee import sigma_of, training_days
from wattshed.protocol.periods import midnight_s
from wattshed.protocol.plan import AnyPlan, ForecastPlan, read_plan
from wattshed.protocol.sections import DAY_S

UTC = ZoneInfo("UTC")
STL_STEPS = 10
VIEWS_AT_ONCE = 1024
DAYS_AT_ONCE = {"forecast": 76, "disaggregate": 13}  # the quickest for Opacus, of those tried
SIMULATED_HOMES, WINDOWS_A_SIMULATED_HOME = 120, 6
GOLDEN_RATIO = (5**0.5 - 1) / 2


class Site(ABC):
    examples: int  # its weight in the average
    test: Batch

    def __init__(self, plan: AnyPlan, name: str) -> None:
        self.plan, self.seed = plan, zlib.crc32(name.encode())

    @abstractmethod
    def batches(self, round_number: int) -> Iterator[Batch]: ...

    @abstractmethod
    def by_day(self, round_number: int) -> Batch:
        """For a private step."""

    def share_in(self, tensor: str) -> float:
        """Of the site's weight, for this tensor's average."""
        return 1

    def _rng(self, stage: int) -> np.random.Generator:
        return np.random.default_rng([self.plan.training.seed, self.seed, stage])

    def _span(self, readings: Readings) -> Span:
        data = self.plan.data
        if data.first_day and data.last_day:
            return midnight_s(data.first_day, UTC), midnight_s(data.last_day + timedelta(1), UTC)
        return readings.span_s(data.interval_s)


@cache
def _stl_filters() -> Tensor:
    """For the week before each of the last ten hours."""
    filters = torch.tensor(stl_filters(), dtype=torch.float32)
    shifts = range(STL_STEPS)
    return torch.cat([functional.pad(filters, (0, 0, n, STL_STEPS - 1 - n)) for n in shifts], 1)


def _stl_inputs(views: Views) -> Tensor:
    days = torch.cat([views.demand[:, None], views.indoors], 1).unflatten(-1, (-1, DAY))
    series = torch.where(days.isnan(), days.nanmean(-2, keepdim=True), days).flatten(-2)
    parts = series[..., 1 - WEEK - STL_STEPS :].nan_to_num() @ _stl_filters()
    offsets = torch.arange(-STL_STEPS, 0)
    hours = (views.hour[:, None] + offsets) % DAY + 1
    inputs = [
        parts.unflatten(2, (STL_STEPS, 3)).transpose(1, 2).flatten(2),
        torch.stack([views.month_at(offsets) / 12, hours / DAY], -1),
        functional.one_hot(views.day_type_at(offsets), DAY_TYPES),
    ]
    return torch.cat(inputs, -1)


def _stl_examples(history: History, origins: Array, context_days: int = 0) -> Batch:
    """Inputs, targets, whether each can be used, and its scale in watts."""
    pieces = []
    for some in np.array_split(origins, -(-len(origins) // VIEWS_AT_ONCE)):
        midnights = some // DAY * DAY
        seen = (midnights - context_days * DAY, midnights + DAY) if context_days else None
        views, scale = views_at(history, some, INDOOR_HOURS, seen=seen)
        target, spread_w = views.future[:, 0], torch.from_numpy(scale.spread_w[:, 0])
        usable = target.isfinite() & (views.demand.isfinite().sum(1) >= DAY)
        pieces.append((_stl_inputs(views), target.nan_to_num(), usable, spread_w))
    return tuple(map(torch.cat, zip(*pieces, strict=True)))


class Building(Site):
    """Its inputs are worked out once."""

    def __init__(self, plan: AnyPlan, name: str, readings: Readings) -> None:
        super().__init__(plan, name)
        history = hours_of([readings], self._span(readings), UTC, None).history
        positions = np.arange(len(history))
        training, _, test = split_by_time(history.dates(positions), plan)
        usable = history.has_enough_before(positions, INDOOR_HOURS) & np.isfinite(history.demand_w)
        if plan.dp_sgd:  # a file's own holidays count as readings
            undated = replace(history, holidays=np.empty(0))
            self.training = _stl_examples(undated, positions[training], plan.context_days)[:3]
        else:
            self.training = _stl_examples(history, positions[training][usable[training]])[:2]
        self.examples = 1 if plan.dp_sgd else len(self.training[0])
        inputs, target, _, spread_w = _stl_examples(history, positions[test][usable[test]])
        self.test = inputs, target, (spread_w / np.nanstd(history.demand_w[training])).square()

    def batches(self, round_number: int) -> Iterator[Batch]:
        rng = self._rng(round_number)
        while True:
            rows = rng.choice(self.examples, self.plan.training.batch_size, replace=False)
            yield tuple(one.index_select(0, torch.from_numpy(rows)) for one in self.training)

    def by_day(self, round_number: int) -> Batch:
        assert self.plan.dp_sgd.examples_a_day == DAY
        return self.training


class Home(Site):
    """Its windows are remixed for each batch, so their features cannot be kept."""

    def __init__(self, plan: AnyPlan, name: str, readings: Readings) -> None:
        super().__init__(plan, name)
        data, columns = plan.data, plan.data.appliance_columns
        grid = on_grid([readings], grid_edges_s(*self._span(readings), data.interval_s), columns)
        series = Series(grid[LOAD].to_numpy(), grid[columns].to_numpy(), local_dates(grid, UTC))
        series = without_outliers(series, data.appliances)
        training, _, test = split_by_time(series.date, plan)
        self.steps = window_steps_of(plan.model, data.interval_s)
        self.training, tested = series[training], series[test]
        rows = np.arange(len(tested) // self.steps * self.steps).reshape(-1, self.steps)
        rows = rows[np.isfinite(tested.load_w[rows]).any(axis=1)]
        self.test = self._windows(tested, rows)
        if plan.dp_sgd:
            metered = [column in readings.columns for column in columns]
            self.examples, shares = 1, {}
        else:
            from wattshed.models.disaggregation.simulated import SimulatedHomes  # loads SciPy

            self.cut = cut_examples(self.training, self.steps)
            metered, self.examples = self.cut.metered, len(self.cut)
            shares = dict.fromkeys(SIMULATED, 1 / self.examples)
            steps = WINDOWS_A_SIMULATED_HOME * self.steps
            self.simulated = SimulatedHomes(
                self._rng(0), homes=SIMULATED_HOMES, steps=steps, interval_s=data.interval_s
            )
        self.shares = shares | dict.fromkeys([None, *np.compress(metered, data.appliances)], 1)

    def share_in(self, tensor: str) -> float:
        return self.shares.get(appliance_of(tensor), 0)

    def _batch(self, load_w: Array, head_w: Array) -> Batch:
        features, above_w = features_of(torch.from_numpy(load_w), self.plan.data.interval_s)
        return features, above_w, torch.from_numpy(head_w).mT.contiguous()

    def _windows(self, series: Series, rows: Array) -> Batch:
        from wattshed.models.disaggregation.batches import by_head  # loads SciPy

        head_w = by_head(series.appliance_w[rows], self.plan.data.appliances, [*SIMULATED])
        return self._batch(series.load_w[rows], head_w)

    def batches(self, round_number: int) -> Iterator[Batch]:
        from wattshed.models.disaggregation.batches import batches  # loads SciPy

        share, rng = self.plan.training.simulated_share, self._rng(round_number)
        stream = batches(self.cut, self.simulated, share, self.plan, rng)
        return (self._batch(*batch) for batch in stream)

    def by_day(self, round_number: int) -> Batch:
        a_day = DAY_S // self.plan.data.interval_s
        count = min(self.plan.dp_sgd.examples_a_day, -(-a_day // self.steps))
        places = (np.arange(count) + (round_number - 1) * GOLDEN_RATIO) / count
        rows = ((places * a_day).astype(int)[:, None] + np.arange(self.steps)) % a_day
        midnights = np.arange(0, len(self.training), a_day)
        return self._windows(self.training, np.concat(midnights[:, None, None] + rows))


class Study:
    """What the sites of one process share."""

    def __init__(self, plan_path: str) -> None:
        self.plan = plan = read_plan(Path(plan_path))
        self.privacy = plan.dp_sgd and Privacy(
            plan.dp_sgd.clip,
            sigma_of(plan, "train"),
            training_days(plan).length,
            DAYS_AT_ONCE[plan.task],
        )

    def network(self) -> Network:
        if isinstance(self.plan, ForecastPlan):
            return StlLSTM(bool(self.privacy))
        typical_w = torch.from_numpy(facts_of(SIMULATED).typical_w)
        width = self.plan.model.width
        return DeepAR(FEATURE_COUNT, width, SIMULATED, typical_w, bool(self.privacy))

    def site(self, name: str, path: str) -> Site:
        kind = Building if isinstance(self.plan, ForecastPlan) else Home
        return kind(self.plan, name, read_meter_file(Path(path), UTC))

    def rates(self, round_number: int) -> list[float]:
        """One for each step of the round."""
        training, dp_sgd = self.plan.training, self.plan.dp_sgd
        progress = (round_number - 1) / training.rounds
        if dp_sgd:
            return [decayed(dp_sgd.learning_rate, progress) / dp_sgd.clip]
        return [decayed(training.learning_rate, progress)] * training.local_steps
