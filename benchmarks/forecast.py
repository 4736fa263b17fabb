"""Forecasting against its baselines, through real datasites.

WATTSHED_DATA names a folder that holds `citylearn/` and `swiss/`. `--full` takes three seeds, and
adds the paper's tables, and its figures as `docs/forecast-methods.png`.
"""

import sys
import tempfile
from pathlib import Path

import torch
from parts.citylearn import in_the_study, outside_the_study
from parts.paper import papers_methods
from parts.running import ROOT, public_data, verdict
from parts.swiss import swiss_homes


def main() -> int:
    torch.set_num_threads(1)
    citylearn, swiss, full = public_data("citylearn"), public_data("swiss"), "--full" in sys.argv
    seeds, figure = range(3 if full else 1), ROOT / "docs" / "forecast-methods.png"
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        targets = in_the_study(citylearn, scratch, seeds)
        targets += outside_the_study(citylearn, scratch)
        targets += swiss_homes(swiss, scratch)
        papers_methods(citylearn, scratch, seeds, figure if full else None)
    return verdict(targets)


if __name__ == "__main__":
    sys.exit(main())
