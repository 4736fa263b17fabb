"""Forecasts the next hour from the 24 before it. `custom.toml` is its plan."""

import pandas as pd
import torch
from torch import Tensor, nn

HOURS = 24
STEPS = 100


class Forecaster(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(HOURS, 32), nn.ReLU(), nn.Linear(32, 1))

    def forward(self, past: Tensor) -> Tensor:
        return past[:, -1] + self.layers(past)[:, 0]


def _examples(readings: pd.DataFrame) -> tuple[Tensor, Tensor]:
    """Each whole run of 25 hours, as a share of its first 24 hours' mean."""
    runs = torch.tensor(readings["mains_w"].to_numpy()).unfold(0, HOURS + 1, 1)
    runs = runs[runs.isfinite().all(1)]
    runs = runs / runs[:, :HOURS].abs().mean(1, keepdim=True).clamp(min=1)
    return runs[:, :HOURS], runs[:, HOURS]


def build_network() -> nn.Module:
    return Forecaster()


def train(network: nn.Module, readings: pd.DataFrame) -> float:
    """One round. Returns the loss."""
    past, true = _examples(readings)
    optimizer = torch.optim.Adam(network.parameters(), 0.003)
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = (network(past) - true).square().mean()
        loss.backward()
        optimizer.step()
    return loss.item()


def errors(network: nn.Module, readings: pd.DataFrame) -> tuple[float, float]:
    """On the test days: the network's error, and that of repeating the last hour."""
    past, true = _examples(readings)
    return (network(past) - true).square().sum().item(), (past[:, -1] - true).square().sum().item()
