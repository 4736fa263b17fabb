"""Public facts about appliances. Scaling uses these, so it reveals nothing about any home."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wattshed.protocol.tensors import Array

MAX_HOME_W = 100_000.0


class Appliance(NamedTuple):
    on_w: float  # above this it counts as running
    typical_w: float
    max_w: float  # above this the sub-meter is at fault


# The first four thresholds are those of Meng, Xie and Xie.
_KNOWN = {
    "fridge": Appliance(50, 150, 3000),
    "dishwasher": Appliance(10, 800, 5000),
    "washer": Appliance(20, 1500, 10_000),
    "lights": Appliance(10, 150, 5000),
    "microwave": Appliance(200, 1200, 5000),
    "kettle": Appliance(200, 2000, 5000),
}
_ANY_OTHER = Appliance(20, 1000, MAX_HOME_W)


class Facts(NamedTuple):
    """Each fact as an array, in the order of the names asked for."""

    on_w: Array
    typical_w: Array
    max_w: Array


def facts_of(names: Sequence[str]) -> Facts:
    return Facts(*np.array([_KNOWN.get(name, _ANY_OTHER) for name in names], np.float32).T)
