"""The shipped starting model: one network for fine readings, and one for coarse ones."""

from pathlib import Path

import numpy as np
import safetensors.numpy

from wattshed.models.appliances import STANDARD_APPLIANCES
from wattshed.models.disaggregation.calibration import COARSE_S, with_calibration
from wattshed.models.disaggregation.disaggregator import SHARED, Description, Disaggregator
from wattshed.models.disaggregation.networks import build_network
from wattshed.models.weights import weights_of
from wattshed.protocol.plan import DisaggregationPlan
from wattshed.protocol.sections import DisaggregationModel
from wattshed.protocol.tensors import Tensors, under

STARTING_MODEL = Path(__file__).with_name("starting_model.safetensors")
INTERVALS_S = (60, 300, 600, 900, 1800, 3600)  # each has a calibration of its own


def network_for(interval_s: int) -> str:
    return "fine" if interval_s < COARSE_S else "coarse"


def _shipped(interval_s: int) -> tuple[Tensors, Tensors]:
    """The network's weights, and their calibration for this interval."""
    halved = safetensors.numpy.load_file(STARTING_MODEL)
    tensors = {name: tensor.astype(np.float32) for name, tensor in halved.items()}
    calibrated_s = max(one for one in INTERVALS_S if one <= max(interval_s, INTERVALS_S[0]))
    return under(network_for(interval_s), tensors), under(str(calibrated_s), tensors)


def standard_model(weights: Tensors, interval_s: int) -> Disaggregator:
    description = Description(
        model=DisaggregationModel(),
        interval_s=interval_s,
        variant_by_appliance=dict.fromkeys(STANDARD_APPLIANCES, SHARED),
    )
    return Disaggregator(description, {SHARED: weights})


def starting_model(interval_s: int) -> Disaggregator:
    weights, calibration = _shipped(interval_s)
    return standard_model(weights | calibration, interval_s)


def starting_weights(plan: DisaggregationPlan) -> Tensors:
    """The shipped weights, if the plan wants them and its network has their shape.

    Any other network still starts out knowing what its interval is too coarse for.
    """
    fresh = weights_of(build_network(plan.model, plan.data.appliances, plan.training.seed))
    weights, calibration = _shipped(plan.data.interval_s)
    for name in plan.data.appliances:  # at a coarse interval, until it proves itself
        fresh = with_calibration(fresh, name, folded=plan.data.interval_s >= COARSE_S)
    return fresh | (weights if plan.model.starts_trained else {}) | calibration
