"""What the networks see: the load alone, on fixed public scales."""

import math

import torch
from torch import Tensor
from torch.nn import functional

FEATURE_COUNT = 14
BASELINE_BLOCK_STEPS = 8
BASELINE_BLOCKS = 15
LINEAR_SCALE_W = 2000.0
COMPRESSED_SCALE_W = 30.0
SMALL_LOAD_W = 250.0
MIDDLING_INTERVAL_S = 900.0


def _bridge_gaps(load_w: Tensor, observed: Tensor) -> Tensor:
    """Hold the last reading through a gap, so that its edges do not look like a switch."""
    steps = torch.arange(load_w.shape[1], device=load_w.device).expand_as(load_w)
    first = observed.int().argmax(dim=1, keepdim=True)
    latest = torch.where(observed, steps, first).cummax(dim=1).values
    return load_w.gather(1, latest).nan_to_num()


def _baseline(load_w: Tensor) -> Tensor:
    """The lowest load of about 120 steps around each, found by blocks for speed."""
    blocks = functional.max_pool1d(-load_w[:, None], BASELINE_BLOCK_STEPS, ceil_mode=True)
    lowest = -functional.max_pool1d(blocks, BASELINE_BLOCKS, 1, BASELINE_BLOCKS // 2)[:, 0]
    return lowest.repeat_interleave(BASELINE_BLOCK_STEPS, dim=1)[:, : load_w.shape[1]]


def features_of(load_w: Tensor, interval_s: float) -> tuple[Tensor, Tensor]:
    """From [examples, steps] of watts, NaN in gaps.

    Gives [examples, steps, FEATURE_COUNT], and the watts above each example's lowest.
    """
    observed = load_w.isfinite()
    load_w = _bridge_gaps(load_w, observed)
    above_w = load_w - load_w.amin(dim=1, keepdim=True)
    change_w = load_w.diff(dim=1, prepend=load_w[:, :1])
    signals_w = torch.stack([load_w, load_w - _baseline(load_w), above_w, change_w], dim=-1)
    features = [
        signals_w / LINEAR_SCALE_W,
        torch.asinh(signals_w / COMPRESSED_SCALE_W) / 3,
        torch.tanh(signals_w / SMALL_LOAD_W),
        ~observed[..., None],
        torch.full_like(load_w, math.log(interval_s / MIDDLING_INTERVAL_S) / 2)[..., None],
    ]
    return torch.cat(features, dim=-1), above_w
