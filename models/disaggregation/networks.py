"""The networks that split a load into appliances. They know nothing of training or federation.

Each has `forward(load_w)`, which gives watts by appliance, and `losses(load_w, appliance_w)`,
which gives one loss per example. An unknown sub-meter reading adds nothing to a loss.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from wattshed.models.appliances import facts_of
from wattshed.models.disaggregation.features import FEATURE_COUNT, features_of
from wattshed.models.weights import seeded, weights_of
from wattshed.protocol.plan import DisaggregationModel, DisaggregationPlan
from wattshed.protocol.tensors import Array, Tensors

DILATIONS = (1, 2, 4, 8, 16, 32)
MIN_SPREAD = 0.05
ROUNDING = 1e-7  # by which the same starting weights may differ between processors


class Heads(nn.Module):
    """One linear head per appliance, in separate tensors so that each can be averaged apart."""

    on_w: Tensor
    typical_w: Tensor

    def __init__(self, appliances: Sequence[str], width: int, outputs: int) -> None:
        super().__init__()
        self.layers = [nn.Linear(width, outputs) for _ in appliances]
        for name, layer in zip(appliances, self.layers, strict=True):
            self.add_module(f"{name}_w", layer)
        facts = facts_of(appliances)
        self.register_buffer("on_w", torch.tensor(facts.on_w), persistent=False)
        self.register_buffer("typical_w", torch.tensor(facts.typical_w), persistent=False)

    def forward(self, state: Tensor) -> Tensor:
        """[..., width] to [outputs, ..., appliances]."""
        weight = torch.stack([layer.weight for layer in self.layers], dim=1)
        bias = torch.stack([layer.bias for layer in self.layers], dim=1)
        outputs = functional.linear(state, weight.flatten(0, 1), bias.flatten())
        return torch.unflatten(outputs, -1, bias.shape).movedim(-2, 0).contiguous()


def appliance_of(tensor_name: str) -> str | None:
    """The appliance whose head holds this tensor, or None where all appliances share it."""
    module, *rest = tensor_name.split(".")
    return rest[0].removesuffix("_w") if module == "heads" else None


def _per_example(losses: Tensor, appliance_w: Tensor) -> Tensor:
    return (losses * appliance_w.isfinite()).mean(dim=(1, 2))


class DeepAR(nn.Module):
    """A recurrent network that gives a distribution over each appliance's power at each step.

    The distribution is a mass at zero beside a Laplace distribution for when the appliance runs.
    Fed true previous values, DeepAR learns to copy them and fails in a home without sub-meters.
    So the recurrence runs twice: first with the previous value masked, then fed its own estimate.
    """

    def __init__(self, model: DisaggregationModel, appliances: Sequence[str]) -> None:
        super().__init__()
        width = model.width
        self.entry = nn.Conv1d(FEATURE_COUNT, width, 5, padding="same")
        self.convolutions = nn.ModuleList(
            nn.Conv1d(width, width, 3, dilation=dilation, padding=dilation)
            for dilation in DILATIONS
        )
        cell = nn.LSTM if model.cell == "lstm" else nn.GRU
        self.recurrence = cell(width + len(appliances) + 1, width, batch_first=True)
        self.heads = Heads(appliances, 2 * width, outputs=3)

    def _context(self, load_w: Tensor) -> Tensor:
        context = functional.relu(self.entry(features_of(load_w).transpose(1, 2)))
        for convolution in self.convolutions:
            context = context + functional.relu(convolution(context))
        return context.transpose(1, 2).contiguous()

    def _distribution(self, context: Tensor, estimate_w: Tensor | None) -> Tensor:
        """The log-odds of running, and the scaled power's centre and spread when it does."""
        previous = context.new_zeros(*context.shape[:2], len(self.heads.layers) + 1)
        if estimate_w is not None:
            previous[:, 1:, :-1] = estimate_w[:, :-1].detach() / self.heads.typical_w
            previous[:, 1:, -1] = 1
        state, _ = self.recurrence(torch.cat([context, previous], dim=-1))
        odds, centre, spread = self.heads(torch.cat([state, context], dim=-1))
        return torch.stack(
            [odds, functional.softplus(centre), functional.softplus(spread) + MIN_SPREAD]
        )

    def _both_passes(self, load_w: Tensor) -> tuple[Tensor, Tensor]:
        context = self._context(load_w)
        masked = self._distribution(context, None)
        mean_w = masked[0].sigmoid() * masked[1] * self.heads.typical_w
        return masked, self._distribution(context, mean_w)

    def forward(self, load_w: Tensor) -> Tensor:
        """The median, which is the estimate with the least absolute error."""
        odds, centre, spread = self._both_passes(load_w)[1]
        share_below = (1 - 0.5 / odds.sigmoid()).clamp(min=0)
        return torch.clamp(centre + spread * (2 * share_below).log(), min=0) * self.heads.typical_w

    def losses(self, load_w: Tensor, appliance_w: Tensor) -> Tensor:
        running = (appliance_w > self.heads.on_w).float()
        power = appliance_w.nan_to_num() / self.heads.typical_w

        def surprise(distribution: Tensor) -> Tensor:
            odds, centre, spread = distribution
            switch = functional.binary_cross_entropy_with_logits(odds, running, reduction="none")
            laplace = torch.abs(power - centre) / spread + torch.log(2 * spread)
            return torch.addcmul(switch, running, laplace)

        masked, fed_back = self._both_passes(load_w)
        return _per_example((surprise(masked) + surprise(fed_back)) / 2, appliance_w)


class PlainLSTM(nn.Module):
    """Two LSTM layers that give one number per appliance, trained on its squared error."""

    def __init__(self, model: DisaggregationModel, appliances: Sequence[str]) -> None:
        super().__init__()
        self.recurrence = nn.LSTM(FEATURE_COUNT, model.width, num_layers=2, batch_first=True)
        self.heads = Heads(appliances, model.width, outputs=1)

    def _scaled_power(self, load_w: Tensor) -> Tensor:
        state, _ = self.recurrence(features_of(load_w))
        power: Tensor = self.heads(state)[0]
        return power

    def forward(self, load_w: Tensor) -> Tensor:
        power_w = self._scaled_power(load_w) * self.heads.typical_w
        return power_w * (power_w > self.heads.on_w)

    def losses(self, load_w: Tensor, appliance_w: Tensor) -> Tensor:
        error = self._scaled_power(load_w) - appliance_w.nan_to_num() / self.heads.typical_w
        return _per_example(error.square(), appliance_w)


Network = DeepAR | PlainLSTM


def build_network(model: DisaggregationModel, appliances: Sequence[str], seed: int = 0) -> Network:
    kind = DeepAR if model.network == "deepar" else PlainLSTM
    return seeded(lambda: kind(model, appliances), seed)


def starting_weights(plan: DisaggregationPlan) -> Tensors:
    return weights_of(build_network(plan.model, plan.data.appliances, plan.training.seed))


def trained_heads(plan: DisaggregationPlan, weights: Tensors) -> Array:
    """For each appliance, whether any home has trained its head. An untrained one gives noise."""
    start = starting_weights(plan)
    moved = {
        appliance_of(name) for name in start if np.abs(weights[name] - start[name]).max() > ROUNDING
    }
    return np.array([name in moved for name in plan.data.appliances])
