"""Wattshed's two networks in stock layers. They share its weights' names, and none of its code."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

STANDBY_W = 10.0
EMPHASIS = {"dishwasher": 2.0, "washer": 2.0, "microwave": 2.0, "solar": 0.3} | dict.fromkeys(
    ("oven", "water_heater", "shower", "heating", "car"), 0.5
)


def _lstm(inputs: int, width: int, layers: int, private: bool) -> nn.Module:
    if private:
        from opacus.layers import DPLSTM  # takes a second to load

        return DPLSTM(inputs, width, layers, batch_first=True)
    return nn.LSTM(inputs, width, layers, batch_first=True)


class Network(nn.Module, ABC):
    """`forward` gives one loss for each example."""

    @abstractmethod
    def error(self, *test: Tensor) -> Tensor: ...

    def view_of(self, name: str) -> Tensor | None:
        """Wattshed's tensor of this name, with its numbers in that order. None if not learnt."""
        return self.get_parameter(name).detach()


class StlLSTM(Network):
    def __init__(self, private: bool) -> None:
        super().__init__()
        self.recurrence = _lstm(19, 10, 3, private)
        self.dense = nn.Sequential(
            nn.Linear(10, 10), nn.ReLU(), nn.Linear(10, 10), nn.ReLU(), nn.Linear(10, 1)
        )

    def forward(self, inputs: Tensor, target: Tensor, weight: Tensor | None = None) -> Tensor:
        squared = (self.dense(self.recurrence(inputs)[0][:, -1])[:, 0] - target).square()
        return squared if weight is None else squared * weight

    def error(self, *test: Tensor) -> Tensor:
        return self.forward(*test).mean()


class Convolution(nn.Module):
    """Of [examples, steps, channels]. Channels last is quickest, but Opacus cannot take it."""

    def __init__(self, inputs: int, outputs: int, size: int, dilation: int, private: bool) -> None:
        super().__init__()
        self.private, reach = private, dilation * (size // 2)
        self.layer = nn.Conv2d(inputs, outputs, (1, size), 1, (0, reach), (1, dilation))
        if not private:
            self.layer.to(memory_format=torch.channels_last)

    def forward(self, state: Tensor) -> Tensor:
        image = state[:, None].permute(0, 3, 1, 2)
        return self.layer(image.contiguous() if self.private else image).permute(0, 2, 3, 1)[:, 0]


class Residuals(nn.ModuleList):
    def forward(self, state: Tensor) -> Tensor:
        for convolution in self:
            state = state + convolution(state).relu()
        return state


class Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.asking, self.answer = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, state: Tensor) -> Tensor:
        asked = self.asking(functional.rms_norm(state, state.shape[-1:]))
        query, key, value = asked.unflatten(-1, (3, 2, -1)).permute(2, 0, 3, 1, 4)
        found = functional.scaled_dot_product_attention(query, key, value)
        return state + self.answer(found.transpose(1, 2).flatten(2))


class UNet(nn.Module):
    def __init__(self, features: int, width: int, private: bool) -> None:
        super().__init__()
        near, middle, far = width, 2 * (width * 5 // 6), 2 * width

        def residuals(width: int, *dilations: int) -> Residuals:
            return Residuals(Convolution(width, width, 3, one, private) for one in dilations)

        self.entry, self.near_in = Convolution(features, near, 5, 1, private), residuals(near, 1, 2)
        self.to_middle, self.middle_in = nn.Linear(4 * near, middle), residuals(middle, 1, 2, 4)
        self.to_far, self.far_in = nn.Linear(4 * middle, far), residuals(far, 1, 2)
        self.far_attention, self.whole = Attention(far), nn.Linear(2 * far, far)
        self.far_out, self.from_far = residuals(far, 1), nn.Linear(far, 4 * middle)
        self.middle_attention, self.middle_out = Attention(middle), residuals(middle, 1, 2)
        self.from_middle, self.near_out = nn.Linear(middle, 4 * near), residuals(near, 1)

    def forward(self, features: Tensor) -> Tensor:
        count, steps, _ = features.shape
        near = self.near_in(self.entry(features).relu())
        middle = self.middle_in(self.to_middle(near.reshape(count, steps // 4, -1)))
        far = self.far_attention(self.far_in(self.to_far(middle.reshape(count, steps // 16, -1))))
        whole = self.whole(torch.cat([far.mean(1), far.amax(1)], -1)).relu()
        middle = middle + self.from_far(self.far_out(far + whole[:, None])).view(middle.shape)
        middle = self.middle_out(self.middle_attention(middle))
        return self.near_out(near + self.from_middle(middle).view(near.shape))


class DeepAR(Network):
    """All heads are one layer, which is quicker than one each."""

    def __init__(
        self, features: int, width: int, heads: Sequence[str], typical_w: Tensor, private: bool
    ) -> None:
        super().__init__()
        self.names, self.typical_w = [f"{name}_w" for name in heads], typical_w[:, None]
        self.emphasis = torch.tensor([[EMPHASIS.get(name, 1.0)] for name in heads])
        self.context, self.heads = UNet(features, width, private), nn.Linear(width, 4 * len(heads))
        self.feedback = nn.Linear(len(heads), width)
        self.recurrence = _lstm(width, width, 1, private)

    def view_of(self, name: str) -> Tensor | None:
        owner, _, part = name.rpartition(".")
        if part == "calibration":
            return None
        if owner.startswith("heads."):
            rows = getattr(self.heads, part).detach().unflatten(0, (4, -1))
            return rows[:, self.names.index(owner.removeprefix("heads."))]
        if isinstance(module := self.get_submodule(owner), Convolution):
            tensor = getattr(module.layer, part).detach()
            return tensor.permute(0, 2, 3, 1) if part == "weight" else tensor
        return super().view_of(name)

    def _read(self, state: Tensor, above_w: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each is [examples, heads, steps], since functions of 12 numbers in a row are slow."""
        outputs = self.heads(state).mT.contiguous().unflatten(1, (4, -1))
        odds, level, spread, share = outputs.unbind(1)
        centre = functional.softplus(level) + share.sigmoid() * above_w[:, None] / self.typical_w
        return odds, centre, spread

    def _estimates(self, features: Tensor, above_w: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        context = self.context(features)
        with torch.no_grad():
            odds, centre, _ = self._read(context, above_w)
            previous = functional.pad((odds.sigmoid() * centre).clamp(max=3).mT, (0, 0, 1, -1))
        return self._read(context + self.recurrence(context + self.feedback(previous))[0], above_w)

    def forward(self, features: Tensor, above_w: Tensor, head_w: Tensor) -> Tensor:
        odds, centre, spread = self._estimates(features, above_w)
        spread = functional.softplus(spread) + 0.03
        running, power = (head_w > STANDBY_W).float(), head_w.nan_to_num() / self.typical_w
        switch = functional.binary_cross_entropy_with_logits(odds, running, reduction="none")
        laplace = ((power - centre).abs() / spread + (2 * spread).log()) * spread.detach().sqrt()
        counts = self.emphasis * head_w.isfinite()
        return (torch.addcmul(switch, running, laplace) * counts).mean((1, 2))

    def error(self, *test: Tensor) -> Tensor:
        features, above_w, head_w = test
        odds, centre, _ = self._estimates(features, above_w)
        return ((odds > 0) * centre * self.typical_w - head_w).abs().nanmean()
