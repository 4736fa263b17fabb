"""The demo: a study on six simulated homes, one of which has no sub-meters."""

import tempfile
from importlib.resources import as_file, files
from pathlib import Path
from zoneinfo import ZoneInfo

from wattshed.lab.layout import Simulation
from wattshed.lab.mock import write_mock_homes
from wattshed.lab.simulation import prepare


def prepare_demo(out: Path) -> Simulation:
    with tempfile.TemporaryDirectory() as data, as_file(files(__package__) / "demo.toml") as plan:
        write_mock_homes(Path(data), homes=6, days=21, mains_only=1)
        return prepare(plan, Path(data), out, ZoneInfo("UTC"))
