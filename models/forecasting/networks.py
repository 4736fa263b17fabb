"""Choosing a forecasting network, and its starting weights.

Each has `view_hours`, `forward(views, leads)` and `losses(views)`, one for each view.
"""

from pathlib import Path

from wattshed.models.forecasting.history import WEEK
from wattshed.models.forecasting.lag_lstm.network import LagLSTM
from wattshed.models.forecasting.one_step import DeepAR, StlLSTM
from wattshed.models.model_file import ModelFile
from wattshed.models.weights import seeded, weights_of
from wattshed.protocol.plan import ForecastPlan
from wattshed.protocol.sections import ForecastModel
from wattshed.protocol.tensors import Tensors

STARTING_MODEL = Path(__file__).with_name("starting.safetensors")

Network = LagLSTM | StlLSTM | DeepAR


def build_network(model: ForecastModel, seed: int = 0) -> Network:
    def build() -> Network:
        if model.network == "stl-lstm":
            return StlLSTM()
        return (LagLSTM if model.network == "lstm" else DeepAR)(model.view_weeks * WEEK)

    return seeded(build, seed)


def starting_weights(plan: ForecastPlan) -> Tensors:
    if plan.model.starts_trained:
        return ModelFile.load(STARTING_MODEL, "forecast").models[0].tensors
    return weights_of(build_network(plan.model, plan.training.seed))
