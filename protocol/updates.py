"""A site's update, in the form that makes FedAvg a plain sum.

Each tensor has its own weight, so a home with no dishwasher meter does not dilute that head.
"""

from collections.abc import Mapping

import numpy as np

from wattshed.protocol.tensors import Shapes, Tensors, under


def update_shapes(weights: Shapes, *, with_loss: bool) -> Shapes:
    return (
        {f"change/{name}": shape for name, shape in weights.items()}
        | {f"size/{name}": () for name in weights}
        | dict.fromkeys(["size", *["loss"] * with_loss], ())
    )


def make_update(
    before: Tensors, after: Tensors, sizes: Mapping[str, int], loss: float | None = None
) -> Tensors:
    """`sizes` gives, for each tensor that is sent, the number of examples that it stands for."""
    size = max(sizes.values())
    update = {"size": np.array(float(size))}
    if loss is not None:
        update["loss"] = np.array(loss * size)
    for name in sizes:
        update[f"change/{name}"] = (after[name] - before[name]) * np.float32(sizes[name])
        update[f"size/{name}"] = np.array(float(sizes[name]))
    return update


def flaw_in_sizes(update: Tensors) -> str | None:
    """A negative or vanishing size would turn the average into anything at all."""
    sizes = [size for name, size in update.items() if name.startswith("size/")]
    if update["size"] < 1 or any(size != 0 and not 1 <= size <= update["size"] for size in sizes):
        return "holds an impossible data size"
    if any(
        update[f"change/{name}"].any() for name, size in under("size", update).items() if not size
    ):
        return "changes weights that it has no data for"
    return None


def apply_updates(weights: Tensors, total: Tensors, noise_in_sites: float = 0) -> Tensors:
    """The weights after the average of summed updates. A tensor that nobody trained stays.

    Noise counts as so many more sites that changed nothing, so a step that it swamps is short.
    """
    return {
        name: (tensor + total[f"change/{name}"] / (total[f"size/{name}"] + noise_in_sites)).astype(
            np.float32
        )
        if total.get(f"size/{name}")
        else tensor
        for name, tensor in weights.items()
    }


def mean_loss(total: Tensors) -> float | None:
    return float(total["loss"] / total["size"]) if "loss" in total else None
