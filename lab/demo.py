"""The demos: a whole study of either task, on simulated buildings."""

import tempfile
from importlib.resources import as_file, files
from pathlib import Path
from zoneinfo import ZoneInfo

from wattshed.lab.layout import Simulation
from wattshed.lab.mock import write_hourly_buildings, write_mock_homes
from wattshed.lab.simulation import prepare

SEED = 3  # among these six homes, each of the plan's appliances has an owner


def prepare_demo(task: str, out: Path) -> Simulation:
    packed = files(__package__) / f"demo_{task}.toml"
    with tempfile.TemporaryDirectory() as data, as_file(packed) as plan:
        if task == "forecast":
            write_hourly_buildings(Path(data), {"home": 10, "flats": 4, "business": 4}, days=84)
        else:
            write_mock_homes(Path(data), homes=6, days=21, mains_only=1, seed=SEED)
        return prepare(plan, Path(data), out, ZoneInfo("UTC"))
