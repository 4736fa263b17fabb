"""A network's weights as plain arrays."""

from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from wattshed.protocol.tensors import Array, Tensors


def seeded[Network: nn.Module](build: Callable[[], Network], seed: int) -> Network:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return build()


def weights_of(network: nn.Module) -> Tensors:
    return {name: np.array(tensor.numpy()) for name, tensor in network.state_dict().items()}


def load_weights(network: nn.Module, weights: Tensors) -> None:
    for name, tensor in network.state_dict().items():
        tensor.numpy()[...] = weights[name].reshape(tensor.shape)


def as_one_vector(parameters: list[nn.Parameter]) -> Array:
    """From now on the parameters are parts of it."""
    vector = nn.utils.parameters_to_vector(parameters).detach()
    nn.utils.vector_to_parameters(vector, parameters)
    return vector.numpy()
