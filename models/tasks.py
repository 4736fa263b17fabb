"""Each task's starting weights and stored model, for code that knows no task."""

from wattshed.models.disaggregation import starting as disaggregation
from wattshed.models.disaggregation.calibration import calibrated
from wattshed.models.disaggregation.disaggregator import SHARED, Disaggregator
from wattshed.models.disaggregation.findings import Findings
from wattshed.models.forecasting import networks as forecasting
from wattshed.models.forecasting.forecaster import Forecaster
from wattshed.models.model_file import Stored
from wattshed.protocol.plan import AnyPlan, ForecastPlan
from wattshed.protocol.tensors import Array, Tensors


def starting_weights(plan: AnyPlan) -> Tensors:
    if isinstance(plan, ForecastPlan):
        return forecasting.starting_weights(plan)
    return disaggregation.starting_weights(plan)


def shared_model(plan: AnyPlan, weights: Tensors) -> Stored:
    if isinstance(plan, ForecastPlan):
        return Forecaster.of(plan, weights).stored()
    return Disaggregator.shared(plan, weights).stored()


def findings_of(plan: AnyPlan, weights: Tensors) -> Findings:
    if isinstance(plan, ForecastPlan):
        return Findings()
    return Disaggregator.shared(plan, weights).findings()


def after_validation(plan: AnyPlan, weights: Tensors, sums: Array) -> Tensors:
    """The weights, with whatever the task sets by the sites' summed validation."""
    if isinstance(plan, ForecastPlan):
        return weights
    return calibrated(weights, sums, plan.data.appliances, plan.data.interval_s)


def weights_to_continue(plan: AnyPlan, earlier: Stored) -> Tensors:
    """An earlier study's weights, for a plan with the same network. Raises ValueError if not."""
    if isinstance(plan, ForecastPlan):
        if Forecaster.from_stored(earlier).description.model.network != plan.model.network:
            raise ValueError
        return earlier.tensors
    model = Disaggregator.from_stored(earlier)
    then = model.description
    if (then.model, then.interval_s, tuple(model.appliances)) != (
        plan.model,
        plan.data.interval_s,
        plan.data.appliances,
    ):
        raise ValueError
    return model.variants[SHARED]
