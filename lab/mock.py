"""Folders of simulated homes."""

from pathlib import Path

from wattshed.datasites.mock import mock_csv
from wattshed.protocol.files import write_whole
from wattshed.protocol.plan import Data

INTERVAL_S = 60


def write_mock_homes(
    folder: Path, *, homes: int, days: int, mains_only: int = 0, seed: int = 0
) -> list[Path]:
    """The last `mains_only` of the homes have no sub-meters."""
    paths = []
    for number in range(1, homes + 1):
        metered = Data().appliance_columns if number <= homes - mains_only else []
        columns = ["mains_w", *metered]
        steps = days * 86_400 // INTERVAL_S
        text = mock_csv(columns, interval_s=INTERVAL_S, steps=steps, seed=[seed, number])
        paths.append(folder / f"home_{number}.csv")
        write_whole(paths[-1], text.encode())
    return paths
