"""Which tensors a private study trains. Noise grows with their number. It loads no torch."""

from collections.abc import Iterable

from wattshed.models.disaggregation.calibration import appliance_of
from wattshed.protocol.plan import AnyPlan, DisaggregationPlan

LAST_FORECAST_LAYER = "output."
# Calibration is measured, and the likeness weights are not used as a layer, which Opacus needs.
NEVER = (".calibration", "by_likeness.weight")


def trained_names(plan: AnyPlan, names: Iterable[str]) -> list[str]:
    assert plan.dp_sgd is not None
    everything = plan.dp_sgd.layers == "all" or not plan.model.starts_trained

    def is_trained(name: str) -> bool:
        if isinstance(plan, DisaggregationPlan):
            appliance = appliance_of(name)
            return appliance in plan.data.appliances if appliance else everything
        return everything or name.startswith(LAST_FORECAST_LAYER)

    return [name for name in names if is_trained(name) and not name.endswith(NEVER)]
