"""Seq2Point (Zhang, Zhong, Wang, Goddard and Sutton, 2018): one network for each appliance.

It reads a window of the mains and gives the appliance's power at the middle. The paper's window
is 599 readings of a few seconds; at one minute, 99 readings cover about as long. At coarser
intervals the window is 41 readings, a little over the 30 that its convolutions take.
"""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from wattshed.models.disaggregation.examples import Series
from wattshed.protocol.tensors import Array

FINE_WINDOW, COARSE_WINDOW = 99, 41
LAYERS = ((30, 10), (30, 8), (40, 6), (50, 5), (50, 5))  # filters, and their length
BATCH = 256
STEPS_BETWEEN_CHECKS = 100
PATIENCE = 4  # checks without a new best, before the rate falls and again before it stops
RATES = (1e-3, 2e-4)


def _network(window: int) -> nn.Module:
    layers: list[nn.Module] = []
    channels, length = 1, window
    for filters, size in LAYERS:
        layers += [nn.Conv2d(channels, filters, (1, size)), nn.ReLU()]
        channels, length = filters, length - size + 1
    dense = nn.Linear(channels * length, 1024), nn.ReLU(), nn.Linear(1024, 1)
    return nn.Sequential(*layers, nn.Flatten(), *dense).to(memory_format=torch.channels_last)


class Seq2Point:
    def __init__(
        self,
        training: Sequence[Series],
        validation: Sequence[Series],
        column: int,
        interval_s: int,
        device: str,
    ) -> None:
        torch.manual_seed(0)
        self.window = FINE_WINDOW if interval_s <= 60 else COARSE_WINDOW
        self.device, self.network = device, _network(self.window).to(device)
        load_w = np.concatenate([home.load_w for home in training])
        self.mean_w, self.spread_w = float(np.nanmean(load_w)), float(np.nanstd(load_w))
        windows, true_w = self._examples(training, column)
        self.scale_w = float(true_w.std())
        self._train(windows, true_w / self.scale_w, *self._examples(validation, column))

    def _windows(self, load_w: Array) -> Tensor:
        scaled = np.nan_to_num((load_w - self.mean_w) / self.spread_w)
        padded = torch.tensor(np.pad(scaled, self.window // 2))
        return padded.to(self.device).unfold(0, self.window, 1)

    def _examples(self, homes: Sequence[Series], column: int) -> tuple[Tensor, Tensor]:
        true_w = torch.tensor(np.concatenate([home.appliance_w[:, column] for home in homes]))
        known = true_w.isfinite()
        windows = torch.cat([self._windows(home.load_w) for home in homes])
        return windows[known], true_w[known].to(self.device)

    def _scaled(self, windows: Tensor) -> Tensor:
        with torch.autocast(self.device, torch.bfloat16):
            return self.network(windows[:, None, None])[:, 0].float()

    def _power_w(self, windows: Tensor) -> Tensor:
        with torch.no_grad():
            scaled = torch.cat([self._scaled(part) for part in windows.split(BATCH)])
        return scaled.clamp(min=0) * self.scale_w

    def _train(self, windows: Tensor, targets: Tensor, checks: Tensor, checks_w: Tensor) -> None:
        """Keeps the weights with the least MAE on the validation days."""
        optimizer = torch.optim.Adam(self.network.parameters(), fused=True)
        least_w, best, steps = float("inf"), {}, 0
        for rate in RATES:
            optimizer.param_groups[0]["lr"], stale = rate, 0
            while stale < PATIENCE:
                for chosen in torch.randint(len(windows), (STEPS_BETWEEN_CHECKS, BATCH)):
                    optimizer.zero_grad()
                    (self._scaled(windows[chosen]) - targets[chosen]).square().mean().backward()
                    optimizer.step()
                error_w = float((self._power_w(checks) - checks_w).abs().mean())
                steps, stale = steps + STEPS_BETWEEN_CHECKS, stale + 1
                if error_w < least_w:
                    least_w, best, stale = error_w, copy.deepcopy(self.network.state_dict()), 0
            self.network.load_state_dict(best)
        print(f"(Seq2Point: {steps} steps, validation MAE {least_w:.1f} W)", flush=True)

    def estimate(self, load_w: Array) -> Array:
        known = np.isfinite(load_w)
        estimate_w = np.full_like(load_w, np.nan)
        estimate_w[known] = self._power_w(self._windows(load_w)[known]).cpu().numpy()
        return estimate_w
