"""A trained model that splits a load into appliances."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import BaseModel

from wattshed.models.appliances import SOLAR, STANDBY_W
from wattshed.models.disaggregation.calibration import calibration_of, is_trained
from wattshed.models.disaggregation.examples import Series, plausible_load, window_steps_of
from wattshed.models.disaggregation.findings import Findings
from wattshed.models.disaggregation.networks import build_network
from wattshed.models.disaggregation.prediction import Distribution, predict
from wattshed.models.disaggregation.scores import TAILS, in_band_sums, score_sums
from wattshed.models.model_file import Stored
from wattshed.models.weights import load_weights, weights_of
from wattshed.protocol.plan import DisaggregationPlan
from wattshed.protocol.sections import DisaggregationData, DisaggregationModel
from wattshed.protocol.tensors import Array, Tensors, flattened, flaw_in, shapes_of, under

SHARED = "shared"
EXPORT_W = 50.0
EXPORTING_SHARE = 0.005  # of the steps; fewer are taken for glitches


class Description(BaseModel):
    model: DisaggregationModel
    interval_s: int
    variant_by_appliance: dict[str, str]


@dataclass(frozen=True)
class Split:
    """NaN wherever the load is unknown, and throughout for an appliance that was not asked for."""

    power_w: Array  # [steps, appliances]: the median
    bands_w: Array  # [bands, low and high, steps, appliances]
    solar_w: Array | None  # [steps], if the load shows that some is not metered


def _is_exporting(load_w: Array) -> bool:
    return bool((load_w < -EXPORT_W).sum() > EXPORTING_SHARE * np.isfinite(load_w).sum())


@dataclass(frozen=True)
class Disaggregator:
    """One network with one or more variants of its weights. Each appliance uses one variant."""

    description: Description
    variants: dict[str, Tensors]

    @classmethod
    def of(cls, plan: DisaggregationPlan, variants: dict[str, Tensors], chosen: list[str]) -> Self:
        description = Description(
            model=plan.model,
            interval_s=plan.data.interval_s,
            variant_by_appliance=dict(zip(plan.data.appliances, chosen, strict=True)),
        )
        return cls(description, variants)

    @classmethod
    def shared(cls, plan: DisaggregationPlan, weights: Tensors) -> Self:
        return cls.of(plan, {SHARED: weights}, [SHARED] * len(plan.data.appliances))

    @property
    def appliances(self) -> list[str]:
        return list(self.description.variant_by_appliance)

    def _weights_for(self, name: str) -> Tensors:
        return self.variants[self.description.variant_by_appliance[name]]

    @property
    def trained(self) -> list[str]:
        return [name for name in self.appliances if is_trained(self._weights_for(name), name)]

    @property
    def shown(self) -> list[str]:
        return [
            one for one in self.trained if not calibration_of(self._weights_for(one), one).folded
        ]

    def findings(self) -> Findings:
        trained, shown = self.trained, self.shown
        return Findings(
            untrained=[name for name in self.appliances if name not in trained],
            folded=[name for name in trained if name not in shown],
            variants=self.description.variant_by_appliance,
        )

    def _distributions(
        self, load_w: Array, names: Sequence[str], first_step: int
    ) -> Iterator[tuple[str, Distribution]]:
        model, interval_s = self.description.model, self.description.interval_s
        network = build_network(model, self.appliances)
        chosen = self.description.variant_by_appliance | {SOLAR: SHARED}
        for variant, weights in self.variants.items():
            if heads := [name for name in names if chosen[name] == variant]:
                load_weights(network, weights)
                found = predict(
                    network,
                    load_w,
                    heads,
                    interval_s=interval_s,
                    window_steps=window_steps_of(model, interval_s),
                    first_step=first_step,
                )
                yield from zip(heads, map(Distribution, *found, strict=True), strict=True)

    def split(
        self,
        load_w: Array,
        names: Sequence[str],
        *,
        first_step: int = 0,
        tails: Sequence[float] = (),
    ) -> Split:
        """The first band is the calibrated one, and one follows for each of `tails`."""
        load_w, solar_w = plausible_load(load_w), None
        shape = len(self.appliances), len(load_w)
        power_w = np.full(shape, np.nan, np.float32)
        bands_w = np.full((1 + len(tails), 2, *shape), np.nan, np.float32)
        wanted = [*names, SOLAR] if _is_exporting(load_w) else names
        for name, distribution in self._distributions(load_w, wanted, first_step):
            if name == SOLAR:
                solar_w = np.maximum(distribution.quantile_w(0.5), -load_w)
                continue
            row, calibration = (
                self.appliances.index(name),
                calibration_of(self._weights_for(name), name),
            )
            power_w[row] = np.maximum(distribution.quantile_w(0.5), calibration.standby_w)
            for band_w, tail in zip(bands_w, (calibration.tail, *tails), strict=True):
                band_w[:, row] = distribution.quantile_w(tail), distribution.quantile_w(1 - tail)
        # Together the appliances cannot draw more than the home did.
        room_w = np.maximum(load_w if solar_w is None else load_w + solar_w, 0)
        power_w *= np.minimum(room_w / np.maximum(np.nansum(power_w, axis=0), 1e-6), 1)
        for row, own_w in enumerate(power_w):
            low_w, high_w = bands_w[:, 0, row], bands_w[:, 1, row]
            np.minimum(low_w, own_w, out=low_w)
            np.maximum(np.minimum(np.maximum(high_w, STANDBY_W), room_w), own_w, out=high_w)
        return Split(power_w.T, bands_w.swapaxes(2, 3), solar_w)

    def sums(self, series: Series, *, for_calibration: bool = False) -> Array:
        """Folded appliances are scored too, since their scores are what folds them."""
        split = self.split(series.load_w, self.trained, tails=TAILS * for_calibration)
        sums = score_sums(split.power_w, series, self.appliances, split.bands_w[0])
        tried = [
            in_band_sums(split.power_w, series, self.appliances, one) for one in split.bands_w[1:]
        ]
        return np.vstack([sums, *tried])

    def stored(self) -> Stored:
        return Stored(self.description.model_dump(mode="json"), flattened(self.variants))

    @classmethod
    def from_stored(cls, stored: Stored) -> Self:
        """Raises ValueError for names or weights that no plan could have given."""
        description = Description.model_validate(stored.description)
        chosen = description.variant_by_appliance
        data = DisaggregationData(appliances=tuple(chosen), interval_s=description.interval_s)
        if data.appliances != tuple(chosen):
            raise ValueError(chosen)
        shapes = shapes_of(weights_of(build_network(description.model, data.appliances)))
        held = {SHARED, *chosen.values(), *(name.partition("/")[0] for name in stored.tensors)}
        variants = {name: under(name, stored.tensors) for name in sorted(held)}
        for weights in variants.values():
            if flaw := flaw_in(weights, shapes):
                raise ValueError(flaw)
        return cls(description, variants)
