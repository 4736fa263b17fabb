"""Gradients through a recurrence: plain, ours for each day, and those of Opacus's DPLSTM."""

import timeit
import warnings
from collections.abc import Callable

import torch
from opacus import GradSampleModule
from opacus.layers import DPLSTM
from torch import nn

from parts.running import Target
from wattshed.models.private.gradients import DayGradients

DAYS, EXAMPLES_A_DAY = 128, 4
# The inputs, units, layers and steps of each network's recurrence.
SHAPES = {"STL-LSTM": (19, 10, 3, 10), "default forecaster": (12, 32, 1, 24)}


class Recurrence(nn.Module):
    def __init__(self, inputs: int, units: int, layers: int, cell: type = nn.LSTM) -> None:
        super().__init__()
        self.recurrence = cell(inputs, units, layers, batch_first=True)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.recurrence(inputs)[0][:, -1].square().sum(1)


def _ms(step: Callable[[], object]) -> float:
    return 1000 * min(timeit.repeat(step, number=1, repeat=15))


def _timed(name: str) -> list[Target]:
    *sizes, steps = SHAPES[name]
    network, inputs = Recurrence(*sizes), torch.randn(DAYS * EXAMPLES_A_DAY, steps, sizes[0])
    ours, stock = DayGradients(network), Recurrence(*sizes, cell=DPLSTM)
    stock = GradSampleModule(stock)

    def by_stock() -> None:
        stock.zero_grad(set_to_none=True)
        stock(inputs).sum().backward()

    plain_ms, stock_ms = _ms(lambda: network(inputs).sum().backward()), _ms(by_stock)
    our_ms = _ms(lambda: ours.of(lambda opened: opened(inputs), DAYS))
    print(f"{name}: plain {plain_ms:.1f} ms, by day {our_ms:.1f}, DPLSTM {stock_ms:.1f}")
    return [
        Target(f"{name}, time by day / a plain gradient's", our_ms / plain_ms, 2.5),
        Target(f"{name}, time by day / DPLSTM's", our_ms / stock_ms, 1),
    ]


def targets() -> list[Target]:
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", "Full backward hook is firing")
    return [target for name in SHAPES for target in _timed(name)]
