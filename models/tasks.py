"""Each task's starting weights and stored model, for code that knows no task."""

from wattshed.models.disaggregation import networks as disaggregation
from wattshed.models.disaggregation.disaggregator import Disaggregator
from wattshed.models.forecasting import networks as forecasting
from wattshed.models.forecasting.forecaster import Forecaster
from wattshed.models.model_file import Stored
from wattshed.protocol.plan import AnyPlan, ForecastPlan
from wattshed.protocol.tensors import Tensors, under


def starting_weights(plan: AnyPlan) -> Tensors:
    if isinstance(plan, ForecastPlan):
        return forecasting.starting_weights(plan)
    return disaggregation.starting_weights(plan)


def shared_model(plan: AnyPlan, weights: Tensors) -> Stored:
    if isinstance(plan, ForecastPlan):
        return Forecaster.of(plan, weights).stored()
    return Disaggregator.shared(plan, weights).stored()


def untrained_in(plan: AnyPlan, weights: Tensors) -> list[str]:
    return [] if isinstance(plan, ForecastPlan) else Disaggregator.shared(plan, weights).untrained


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
    # An untrained head is known by its starting weights, which follow this plan's seed.
    trained = under("shared", earlier.tensors)
    return {
        name: fresh
        if disaggregation.appliance_of(name) in model.untrained
        else trained.get(name, fresh)
        for name, fresh in starting_weights(plan).items()
    }
