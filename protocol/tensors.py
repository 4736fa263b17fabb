"""Named arrays: the only thing that a site computes for an analyst."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError

Array = NDArray[Any]
Tensors = dict[str, Array]
Shapes = Mapping[str, tuple[int | None, ...]]  # None stands for any length

MAX_MAGNITUDE = 1e30  # so that no sum or average overflows


def shapes_of(tensors: Tensors) -> Shapes:
    return {name: tensor.shape for name, tensor in tensors.items()}


def flaw_in(tensors: Tensors, shapes: Shapes) -> str | None:
    """What keeps the tensors from being finite numbers of exactly these names and shapes."""
    if tensors.keys() != shapes.keys():
        return "holds other tensors than the plan declares"
    for name, shape in shapes.items():
        tensor = tensors[name]
        if tensor.dtype not in (np.float32, np.float64):
            return f"holds {name} as {tensor.dtype}, not as floats"
        if tensor.ndim != len(shape) or any(
            wanted not in (None, found) for wanted, found in zip(shape, tensor.shape, strict=True)
        ):
            return f"holds {name} in the wrong shape"
        if not np.isfinite(tensor).all():
            return f"holds NaN or infinity in {name}"
        if (np.abs(tensor) > MAX_MAGNITUDE).any():
            return f"holds a number out of range in {name}"
    return None


def to_bytes(tensors: Tensors) -> bytes:
    # safetensors writes an array's buffer as it lies, so a strided view must be copied first.
    return safetensors.numpy.save(
        {name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}
    )


def from_bytes(data: bytes) -> Tensors:
    try:
        return safetensors.numpy.load(data)
    except (SafetensorError, KeyError, TypeError) as error:  # the last two: types numpy lacks
        raise ValueError("its tensors cannot be read") from error


def halved(tensors: Tensors) -> Tensors:
    """In half the bytes, to three digits, if they fit. Whoever gets them widens them again."""
    fits = all(np.abs(one).max(initial=0) <= np.finfo(np.float16).max for one in tensors.values())
    return {name: one.astype(np.float16) for name, one in tensors.items()} if fits else tensors


def widened(tensors: Tensors) -> Tensors:
    return {
        n: one.astype(np.float32) if one.dtype == np.float16 else one for n, one in tensors.items()
    }


def flattened(groups: Mapping[str, Tensors]) -> Tensors:
    return {f"{key}/{name}": one for key, group in groups.items() for name, one in group.items()}


def under(key: str, tensors: Tensors) -> Tensors:
    """One group of `flattened` tensors."""
    prefix = f"{key}/"
    return {name[len(prefix) :]: one for name, one in tensors.items() if name.startswith(prefix)}
