"""The networks that split a load into appliances. They know nothing of training or federation.

Each gives, for every head and step, a distribution over the power: a mass at standby, beside a
Laplace distribution for when the appliance runs.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from wattshed.models.appliances import SIMULATED, STANDBY_W, facts_of, heads_for
from wattshed.models.disaggregation.calibration import UNCALIBRATED
from wattshed.models.disaggregation.context import STEPS_A_BLOCK, Context, Convolution
from wattshed.models.disaggregation.features import FEATURE_COUNT, features_of
from wattshed.models.weights import seeded
from wattshed.protocol.sections import DisaggregationModel

OUTPUTS = 4
MIN_SPREAD = 0.03
MOST_FED_BACK = 3.0
# Loads that are large and plain need little of the network's effort, and brief ones much.
EMPHASIS = {"dishwasher": 2.0, "washer": 2.0, "microwave": 2.0, "solar": 0.3} | dict.fromkeys(
    ("oven", "water_heater", "shower", "heating", "car"), 0.5
)


class Head(nn.Module):
    """Its weights stay zero until something trains it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(OUTPUTS, width))
        self.bias = nn.Parameter(torch.zeros(OUTPUTS))
        self.register_buffer("calibration", torch.tensor(UNCALIBRATED))


class AllHeads(nn.Module):
    def __init__(self, each: list[Head]) -> None:
        super().__init__()
        self.each = each

    def forward(self, state: Tensor) -> Tensor:
        """[OUTPUTS, heads, examples, steps]"""
        weight = torch.stack([head.weight for head in self.each], dim=1)
        bias = torch.stack([head.bias for head in self.each], dim=1)
        # In memory each output lies along time, which spares a copy and vectorises well.
        outputs = torch.addmm(bias.view(-1, 1), weight.flatten(0, 1), state.flatten(0, 1).T).float()
        return outputs.view(*bias.shape, *state.shape[:2])


class Heads(nn.Module):
    """Each in tensors of its own, so that it can be averaged apart."""

    typical_w: Tensor
    emphasis: Tensor

    def __init__(self, names: Sequence[str], width: int) -> None:
        super().__init__()
        self.names, self.outputs = list(names), AllHeads([Head(width) for _ in names])
        for name, head in zip(names, self.outputs.each, strict=True):
            self.add_module(f"{name}_w", head)
        self.register_buffer("typical_w", torch.tensor(facts_of(names).typical_w), persistent=False)
        emphasis = torch.tensor([EMPHASIS.get(name, 1.0) for name in names])
        self.register_buffer("emphasis", emphasis, persistent=False)

    def forward(self, state: Tensor, above_w: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The log-odds of running, and the scaled power's centre and spread when it does."""
        odds, level, spread, share = self.outputs(state).movedim(1, -1)
        # A share of the load follows the mains exactly, at any size.
        centre = functional.softplus(level) + share.sigmoid() * above_w[..., None] / self.typical_w
        return odds, centre, functional.softplus(spread) + MIN_SPREAD


class Network(nn.Module, ABC):
    def __init__(self, model: DisaggregationModel, appliances: Sequence[str]) -> None:
        super().__init__()
        self.heads = Heads(heads_for(appliances), model.width)

    @abstractmethod
    def state(self, features: Tensor, above_w: Tensor) -> Tensor:
        """What the heads read: [examples, steps, width]."""

    def forward(self, load_w: Tensor, interval_s: float) -> tuple[Tensor, Tensor, Tensor]:
        """[examples, steps] of watts to the heads' outputs, each [examples, steps, heads]."""
        steps = load_w.shape[1]
        padded_w = functional.pad(load_w, (0, -steps % STEPS_A_BLOCK), value=torch.nan)
        features, above_w = features_of(padded_w, interval_s)
        return self.heads.forward(self.state(features, above_w)[:, :steps], above_w[:, :steps])

    def losses(self, load_w: Tensor, head_w: Tensor, interval_s: float) -> Tensor:
        """One for each example. An unknown sub-meter reading adds nothing."""
        odds, centre, spread = self.forward(load_w, interval_s)
        running, power = (head_w > STANDBY_W).float(), head_w.nan_to_num() / self.heads.typical_w
        switch = functional.binary_cross_entropy_with_logits(odds, running, reduction="none")
        # Unweighted, the likelihood would neglect the steps whose power it finds hardest.
        laplace = ((power - centre).abs() / spread + (2 * spread).log()) * spread.detach().sqrt()
        counts = self.heads.emphasis * head_w.isfinite()
        return (torch.addcmul(switch, running, laplace) * counts).mean(dim=(1, 2))


class DeepAR(Network):
    """A recurrence that takes the load's context and the appliances' previous values.

    Fed true previous values, DeepAR learns to copy them and fails in a home without sub-meters.
    So it is fed its own first estimate, which the heads read off the context alone.
    """

    def __init__(self, model: DisaggregationModel, appliances: Sequence[str]) -> None:
        super().__init__(model, appliances)
        self.context, self.feedback = Context(model.width), Convolution(len(SIMULATED), model.width)
        cell = nn.LSTM if model.cell == "lstm" else nn.GRU
        self.recurrence = cell(model.width, model.width, batch_first=True)

    def state(self, features: Tensor, above_w: Tensor) -> Tensor:
        context = self.context(features)
        with torch.no_grad():
            odds, centre, _ = self.heads(context, above_w)
            first = (odds.sigmoid() * centre)[..., : len(SIMULATED)].clamp(max=MOST_FED_BACK)
        previous = self.feedback(functional.pad(first, (0, 0, 1, -1)))
        state: Tensor = context + self.recurrence(context + previous)[0]
        return state


class PlainLSTM(Network):
    """Two LSTM layers on the same inputs."""

    def __init__(self, model: DisaggregationModel, appliances: Sequence[str]) -> None:
        super().__init__(model, appliances)
        self.entry = Convolution(FEATURE_COUNT, model.width)
        self.recurrence = nn.LSTM(model.width, model.width, num_layers=2, batch_first=True)

    def state(self, features: Tensor, above_w: Tensor) -> Tensor:
        entry = functional.relu(self.entry(features))
        state: Tensor = entry + self.recurrence(entry)[0]  # alone, the LSTM saturates and stalls
        return state


def build_network(model: DisaggregationModel, appliances: Sequence[str], seed: int = 0) -> Network:
    kind = DeepAR if model.network == "deepar" else PlainLSTM
    return seeded(lambda: kind(model, appliances), seed)
