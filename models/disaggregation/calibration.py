"""What is measured of a head, not learnt by gradients. It travels with the head's weights."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wattshed.models.appliances import STANDBY_W
from wattshed.models.disaggregation.scores import BAND_SHARE, SUMS, TAILS
from wattshed.protocol.tensors import Array, Tensors

COARSE_S = 300  # from this interval on, an appliance must prove that it can be seen
STEPS_TO_SET_A_BAND, STEPS_TO_FOLD = 100, 20  # of running, in validation
MOST_OF_TRIVIAL = 0.95  # a smaller gain than this is luck


class Calibration(NamedTuple):
    standby_w: float = 0.0
    tail: float = 0.1  # the share of the distribution that lies beyond each end of the band
    folded: float = 0.0  # 1 if it does not beat its trivial baseline


UNCALIBRATED = Calibration()


def _tensor(appliance: str, part: str) -> str:
    return f"heads.{appliance}_w.{part}"


def appliance_of(tensor_name: str) -> str | None:
    """The appliance whose head holds this tensor, or None where all appliances share it."""
    module, _, rest = tensor_name.partition(".")
    return rest.partition(".")[0].removesuffix("_w") if module == "heads" else None


def is_trained(weights: Tensors, appliance: str) -> bool:
    return bool(weights[_tensor(appliance, "weight")].any())


def calibration_of(weights: Tensors, appliance: str) -> Calibration:
    """Within bounds, whoever made the weights."""
    least, most = (0, TAILS[-1], 0), (STANDBY_W, TAILS[0], 1)
    return Calibration(*np.clip(weights[_tensor(appliance, "calibration")], least, most).tolist())


def with_calibration(weights: Tensors, appliance: str, **changes: float) -> Tensors:
    changed = calibration_of(weights, appliance)._replace(**changes)
    return weights | {_tensor(appliance, "calibration"): np.array(changed, np.float32)}


def with_doubt(weights: Tensors, appliance: str, log_odds: float) -> Tensors:
    """A head that needs this much more evidence to say that its appliance runs."""
    bias = weights[_tensor(appliance, "bias")].copy()
    bias[0] -= log_odds
    return weights | {_tensor(appliance, "bias"): bias}


def with_standby(weights: Tensors, appliance_w: Array, appliances: Sequence[str]) -> Tensors:
    """Each metered appliance's usual draw at rest, from [..., appliances] of readings.

    The mains does not show it, so it holds for this home alone.
    """
    for name, power_w in zip(appliances, np.moveaxis(appliance_w, -1, 0), strict=True):
        if len(resting_w := power_w[power_w <= STANDBY_W]):
            weights = with_calibration(weights, name, standby_w=float(np.median(resting_w)))
    return weights


def calibrated(
    weights: Tensors,
    validation_sums: Array,
    appliances: Sequence[str],
    interval_s: int,
    most_of_trivial: float = MOST_OF_TRIVIAL,
) -> Tensors:
    """Set bands and folding by validation. Where it saw too little, what was known stands."""
    for name, column in zip(appliances, validation_sums.T, strict=True):
        sums, in_band = dict(zip(SUMS, column, strict=False)), column[len(SUMS) :]
        if (said_on := sums["hits"] + sums["false_alarms"]) >= STEPS_TO_SET_A_BAND:
            log_tail = np.interp(BAND_SHARE, in_band / said_on, np.log(TAILS))
            weights = with_calibration(weights, name, tail=float(np.exp(log_tail)))
        if interval_s >= COARSE_S and sums["hits"] + sums["misses"] >= STEPS_TO_FOLD:
            no_better = sums["error_w"] > most_of_trivial * sums["trivial_error_w"]
            weights = with_calibration(weights, name, folded=float(no_better))
    return weights
