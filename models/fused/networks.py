"""A network with its layers swapped for the fused ones."""

import copy

from torch import nn

from wattshed.models.disaggregation import context, networks
from wattshed.models.fused import layers
from wattshed.models.fused.tally import Tally


def _stand_in(layer: nn.Module, tally: Tally) -> nn.Module | None:
    """A plain `nn.Linear` is left, as those are too small to repay the cost of a call."""
    match layer:
        case nn.LSTM():
            return layers.LSTM(tally, layer)
        case context.Convolution():
            return layers.Dense(tally, layer)
        case context.Residuals():
            return nn.Sequential(*(layers.Residual(tally, one) for one in layer.each))
        case context.Attending():
            return layers.Attending(tally)
        case networks.AllHeads():
            return layers.AllHeads(tally, layer.each)
    return None


def _swap_within(parent: nn.Module, tally: Tally) -> None:
    for name, child in list(parent.named_children()):
        if isinstance(child, networks.Head):  # `AllHeads` has its parameters
            delattr(parent, name)
        elif (stand_in := _stand_in(child, tally)) is None:
            _swap_within(child, tally)
        else:
            setattr(parent, name, stand_in)


def fused[Network: nn.Module](network: Network, tally: Tally) -> Network:
    """A copy on the very same parameters."""
    twin = copy.deepcopy(network, {id(one): one for one in network.parameters()})
    _swap_within(twin, tally)
    return twin
