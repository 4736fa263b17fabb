"""Public facts about appliances. Scaling uses these, so it reveals nothing about any home."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wattshed.protocol.tensors import Array

MAX_HOME_W = 100_000.0
STANDBY_W = 10.0  # a draw below this cannot be told from the mains
SOLAR = "solar"


class Appliance(NamedTuple):
    on_w: float  # above this it counts as running
    typical_w: float
    max_w: float  # above this the sub-meter is at fault
    pause_s: float  # the longest rest within one run


# The first five thresholds but the microwave's are those of Meng, Xie and Xie.
_KNOWN = {
    "fridge": Appliance(50, 120, 3000, 0),
    "dishwasher": Appliance(10, 600, 5000, 1800),
    "washer": Appliance(20, 800, 10_000, 900),
    "microwave": Appliance(200, 1000, 5000, 120),
    "lights": Appliance(10, 150, 5000, 0),
    "kettle": Appliance(200, 1800, 5000, 0),
    "oven": Appliance(100, 1500, 15_000, 900),
    "water_heater": Appliance(100, 2500, 30_000, 300),
    "shower": Appliance(200, 7000, 30_000, 120),
    "heating": Appliance(100, 1500, 50_000, 3600),
    "car": Appliance(200, 5000, 25_000, 900),
}
_ANY_OTHER = Appliance(20, 1000, MAX_HOME_W, 300)

STANDARD_APPLIANCES = tuple(_KNOWN)
SIMULATED = (*STANDARD_APPLIANCES, SOLAR)


class Facts(NamedTuple):
    """Each fact as an array, in the order of the names asked for."""

    on_w: Array
    typical_w: Array
    max_w: Array
    pause_s: Array


def facts_of(names: Sequence[str]) -> Facts:
    return Facts(*np.array([_KNOWN.get(name, _ANY_OTHER) for name in names], np.float32).T)


def heads_for(appliances: Sequence[str]) -> list[str]:
    """What a network estimates: all that the simulator can teach it, then a plan's own names."""
    return list(dict.fromkeys([*SIMULATED, *appliances]))
