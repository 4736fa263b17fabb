"""A site's update, in the form that makes FedAvg a plain sum.

Each tensor has its own weight, so a home with no dishwasher meter does not dilute that head.
"""

from collections.abc import Mapping

import numpy as np

from wattshed.protocol.tensors import Shapes, Tensors


def update_shapes(weights: Shapes) -> Shapes:
    return (
        {f"change/{name}": shape for name, shape in weights.items()}
        | {f"size/{name}": () for name in weights}
        | {"loss": (), "size": ()}
    )


def make_update(before: Tensors, after: Tensors, sizes: Mapping[str, int], loss: float) -> Tensors:
    """`sizes` gives, for each tensor, the number of examples that it stands for."""
    size = max(sizes.values())
    update = {"loss": np.array(loss * size), "size": np.array(float(size))}
    for name in before:
        update[f"change/{name}"] = (after[name] - before[name]) * np.float32(sizes[name])
        update[f"size/{name}"] = np.array(float(sizes[name]))
    return update


def flaw_in_sizes(update: Tensors) -> str | None:
    """A negative or vanishing size would turn the average into anything at all."""
    sizes = [size for name, size in update.items() if name.startswith("size/")]
    if update["size"] < 1 or any(size != 0 and not 1 <= size <= update["size"] for size in sizes):
        return "holds an impossible data size"
    return None


def apply_updates(weights: Tensors, total: Tensors) -> Tensors:
    """The weights after the average of summed updates. A tensor that nobody trained stays."""
    return {
        name: (tensor + total[f"change/{name}"] / total[f"size/{name}"]).astype(np.float32)
        if total[f"size/{name}"]
        else tensor
        for name, tensor in weights.items()
    }


def mean_loss(total: Tensors) -> float:
    return float(total["loss"] / total["size"])
