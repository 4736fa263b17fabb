"""The REDD and REFIT homes, the cases that they make, and the scores of any method on those."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np

from parts.running import public_data
from wattshed.datasites.readers import read_meter_file
from wattshed.datasites.readings import LOAD, grid_edges_s, on_grid
from wattshed.models.disaggregation.disaggregator import Disaggregator
from wattshed.models.disaggregation.examples import Series, without_outliers
from wattshed.models.disaggregation.scores import score_sums
from wattshed.models.schedule import split_by_time
from wattshed.protocol.sections import Data, DisaggregationData
from wattshed.protocol.tensors import Array

APPLIANCES = (*DisaggregationData().appliances, "kettle")
LEFT_OUT = (0, 1, 2)  # houses 1 to 3, which meter all five appliances
OTHERS_TRAIN = Data(test_share=0.01)  # beside an unseen home, the others need no test days
OWN, UNSEEN, REFIT = "own home", "unseen home", "REFIT"
UNTOUCHED = ", less the days used in tuning"
WITH_KETTLE = f"{REFIT} with its kettle"

Estimator = Callable[[Array], tuple[Array, Array | None]]  # from the load to watts and a band
Method = Mapping[str, Sequence[Estimator]]  # for OWN, UNSEEN or REFIT, one for each home
Sums = dict[str, Array]  # by case


def redd_files() -> list[Path]:
    return sorted(public_data("redd").glob("house_*"))


def read_home(path: Path, interval_s: int) -> Series:
    readings, columns = read_meter_file(path, ZoneInfo("UTC")), [f"{n}_w" for n in APPLIANCES]
    grid = on_grid([readings], grid_edges_s(*readings.span_s(interval_s), interval_s), columns)
    dates = grid.index.tz_localize(None).to_numpy().astype("M8[D]")
    return without_outliers(
        Series(grid[LOAD].to_numpy(), grid[columns].to_numpy(), dates), APPLIANCES
    )


def parts_of(homes: Sequence[Series], data: Data) -> list[list[Series]]:
    """Every home's training days, then their validation days, then their test days."""
    return [[home[split_by_time(home.date, data)[part]] for home in homes] for part in range(3)]


def _unscored(home: Series, first: float, last: float, columns: slice = slice(None)) -> Series:
    appliance_w = home.appliance_w.copy()
    appliance_w[int(first * len(home)) : int(last * len(home)), columns] = np.nan
    return replace(home, appliance_w=appliance_w)


@dataclass(frozen=True)
class RealHomes:
    interval_s: int
    redd: list[Series]
    refit: Series

    @classmethod
    def at(cls, interval_s: int) -> RealHomes:
        redd = [read_home(path, interval_s) for path in redd_files()]
        return cls(interval_s, redd, read_home(public_data("refit") / "house_2.csv.gz", interval_s))

    def others(self, left_out: int) -> list[Series]:
        return [home for place, home in enumerate(self.redd) if place != left_out]

    def _cases(self) -> dict[str, dict[str, list[Series]]]:
        unseen = [self.redd[place] for place in LEFT_OUT]
        return {
            OWN: {OWN: parts_of(self.redd, Data())[2]},
            UNSEEN: {UNSEEN: unseen, UNSEEN + UNTOUCHED: [_unscored(h, 0.6, 0.7) for h in unseen]},
            REFIT: {
                REFIT: [_unscored(self.refit, 0, 1, slice(-1, None))],
                WITH_KETTLE: [self.refit],
                WITH_KETTLE + UNTOUCHED: [_unscored(self.refit, 0, 0.1)],
            },
        }

    def sums(self, method: Method) -> Sums:
        found = {}
        for kind, cases in self._cases().items():
            if kind not in method:
                continue
            loads_w = [home.load_w for home in cases[kind]]
            answers = [one(load_w) for one, load_w in zip(method[kind], loads_w, strict=True)]
            has_kettle = np.isfinite(answers[0][0][:, -1]).any()
            for case, homes in cases.items():
                if has_kettle or WITH_KETTLE not in case:
                    found[case] = sum(
                        score_sums(power_w, home, APPLIANCES, band_w)
                        for home, (power_w, band_w) in zip(homes, answers, strict=True)
                    )
        return found

    def everywhere(self, estimator: Estimator) -> Method:
        return {OWN: [estimator] * len(self.redd), UNSEEN: [estimator] * 3, REFIT: [estimator]}


def estimator_of(model: Disaggregator) -> Estimator:
    """Nothing is folded, so that the scores show what each interval can and cannot hold."""

    def estimate(load_w: Array) -> tuple[Array, Array]:
        split = model.split(load_w, model.trained)
        both_w = np.full((3, len(load_w), len(APPLIANCES)), np.nan, np.float32)
        for column, name in enumerate(APPLIANCES):
            if name in model.appliances:
                row = model.appliances.index(name)
                both_w[..., column] = split.power_w[:, row], *split.bands_w[0][..., row]
        return both_w[0], both_w[1:]

    return estimate


def steady(power_w: Array) -> Estimator:
    return lambda load_w: (np.where(np.isfinite(load_w)[:, None], power_w, np.nan), None)


def _mean_of(homes: Sequence[Series]) -> Estimator:
    readings_w = np.ma.masked_invalid(np.concat([home.appliance_w for home in homes]))
    return steady(readings_w.mean(axis=0).filled(np.nan))


def trivial_methods(homes: RealHomes) -> dict[str, Method]:
    training = parts_of(homes.redd, Data())[0]
    mean = {
        OWN: [_mean_of([home]) for home in training],
        UNSEEN: [_mean_of(homes.others(place)) for place in LEFT_OUT],
        REFIT: [_mean_of(training)],
    }
    return {"always off": homes.everywhere(steady(np.zeros(len(APPLIANCES)))), "mean": mean}
