"""What surrounds each step of the load, seen at three zooms. All is [examples, steps, channels]."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from wattshed.models.disaggregation.features import FEATURE_COUNT

ZOOM = 4
STEPS_A_BLOCK = ZOOM**2  # a window is padded to a whole number of these
ATTENTION_HEADS = 2


class Convolution(nn.Linear):
    """Over time, with channels last, which on a CPU is about twice as fast as `nn.Conv1d`.

    Of size 1 it is a linear layer.
    """

    def __init__(self, inputs: int, outputs: int, size: int = 1, dilation: int = 1) -> None:
        super().__init__(inputs * size, outputs)
        self.size, self.dilation = size, dilation

    def forward(self, state: Tensor) -> Tensor:
        if self.size == 1:
            return super().forward(state)
        kernel = self.weight.view(self.out_features, 1, self.size, -1).permute(0, 3, 1, 2)
        image = functional.conv2d(
            state[:, None].permute(0, 3, 1, 2),
            kernel,
            self.bias,
            padding=(0, self.dilation * (self.size // 2)),
            dilation=(1, self.dilation),
        )
        return image.permute(0, 2, 3, 1)[:, 0]


class Residuals(nn.ModuleList):
    def __init__(self, width: int, *dilations: int) -> None:
        super().__init__(Convolution(width, width, 3, dilation) for dilation in dilations)
        self.each = [one for one in self if isinstance(one, Convolution)]

    def forward(self, state: Tensor) -> Tensor:
        for convolution in self:
            state = state + functional.relu(convolution(state))
        return state


class Attending(nn.Module):
    def forward(self, asked: Tensor) -> Tensor:
        query, key, value = asked.unflatten(-1, (3, ATTENTION_HEADS, -1)).permute(2, 0, 3, 1, 4)
        found = (query * query.shape[-1] ** -0.5 @ key.mT).softmax(dim=-1) @ value
        return torch.flatten(found.transpose(1, 2), 2)


class Attention(nn.Module):
    """Lets a step find its like anywhere in the window: a fridge's other cycles, an off edge."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.asking, self.answer = Convolution(width, 3 * width), Convolution(width, width)
        self.attending = Attending()

    def forward(self, state: Tensor) -> Tensor:
        asked = self.asking(functional.rms_norm(state, state.shape[-1:]))
        answer: Tensor = self.answer(self.attending(asked))
        return state + answer


def _regrouped(state: Tensor, width: int) -> Tensor:
    return state.reshape(len(state), -1, width)


class Context(nn.Module):
    """A U-Net: most of its weights work on every 4th or 16th step, which makes it cheap."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.widths = near, middle, far = width, ATTENTION_HEADS * (width * 5 // 6), 2 * width
        self.entry, self.near_in = Convolution(FEATURE_COUNT, near, 5), Residuals(near, 1, 2)
        self.to_middle, self.middle_in = (
            Convolution(ZOOM * near, middle),
            Residuals(middle, 1, 2, 4),
        )
        self.to_far, self.far_in = Convolution(ZOOM * middle, far), Residuals(far, 1, 2)
        self.far_attention, self.whole = Attention(far), Convolution(2 * far, far)
        self.far_out, self.from_far = Residuals(far, 1), Convolution(far, ZOOM * middle)
        self.middle_attention, self.middle_out = Attention(middle), Residuals(middle, 1, 2)
        self.from_middle, self.near_out = Convolution(middle, ZOOM * near), Residuals(near, 1)

    def forward(self, features: Tensor) -> Tensor:
        near_width, middle_width, _ = self.widths
        near = self.near_in(functional.relu(self.entry(features)))
        middle = self.middle_in(self.to_middle(_regrouped(near, ZOOM * near_width)))
        far = self.far_attention(self.far_in(self.to_far(_regrouped(middle, ZOOM * middle_width))))
        whole = functional.relu(self.whole(torch.cat([far.mean(dim=1), far.amax(dim=1)], dim=-1)))
        middle = middle + _regrouped(
            self.from_far(self.far_out(far + whole[:, None])), middle_width
        )
        middle = self.middle_out(self.middle_attention(middle))
        context: Tensor = self.near_out(near + _regrouped(self.from_middle(middle), near_width))
        return context
