"""Reading large meter files, beside pandas and ElementTree reading the same bytes.

The peers only parse cells, times and numbers, and are told the layout. `--full` adds files ten
times as large, which need 15 GB of memory; without it, growth is measured from a tenth the size.
"""

import sys
import tempfile
from pathlib import Path

from parts.large_files import TABLES, write_green_button, write_table
from parts.running import Target, measure, verdict

YEAR_ROWS = 5_256_000
XML_BYTES = 25_000_000
GREEN_BUTTON = "Green Button"
READ = "import sys, pandas as pd; table = pd.read_csv(sys.argv[1]{}); pd.to_datetime({})"
PEERS = {
    "own CSV": READ.format("", "table.timestamp, format='ISO8601'"),
    "German CSV": READ.format(
        ", sep=';', decimal=','", "table.Datum + table.Uhrzeit, format='%d.%m.%Y%H:%M:%S'"
    ),
    "Home Assistant": READ.format(
        ", na_values='unavailable'", "table.last_changed, format='ISO8601'"
    ),
    GREEN_BUTTON: (
        "import sys, pandas as pd, xml.etree.ElementTree as tree; pd.DataFrame([[int(one.text)"
        " for one in reading.iter() if one.text] for reading in"
        " tree.parse(sys.argv[1]).iterfind('.//{*}IntervalReading')])"
    ),
}


def _write(path: Path, layout: str, scale: float) -> None:
    if layout == GREEN_BUTTON:
        write_green_button(path, int(XML_BYTES * scale))
    else:
        write_table(path, layout, int(YEAR_ROWS * scale))


def _targets(folder: Path, layout: str, other_scale: float) -> list[Target]:
    path, zone = folder / "meter", ("--timezone", "Europe/Berlin")
    _write(path, layout, other_scale)
    other = measure("inspect", path, *zone)
    _write(path, layout, 1)
    ours, peer = (
        measure("inspect", path, *zone),
        measure("-c", PEERS[layout], path, program=Path(sys.executable)),
    )
    measure("site", "init", site := folder / layout, *zone)
    added = measure("site", "add", site, path)
    figures = {"inspect": ours, "site add": added, "peer": peer, f"x{other_scale:g}": other}
    print(
        f"{layout}, {path.stat().st_size / 1e6:.0f} MB:",
        "; ".join(f"{name} {s:.1f} s, {gb:.2f} GB" for name, (s, gb) in figures.items()),
        flush=True,
    )
    small, large = sorted((ours, other))
    return [
        Target(f"{layout}: seconds", ours[0], 5 if layout == GREEN_BUTTON else 10),
        Target(f"{layout}: GB", ours[1], 1.5),
        Target(f"{layout}: time against the peer's", ours[0] / peer[0], 2),
        Target(f"{layout}: time for ten times the size", large[0] / small[0], 12),
        Target(f"{layout}: memory for ten times the size", large[1] / small[1], 12),
    ]


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        scale = 10 if "--full" in sys.argv else 0.1
        return verdict(
            [
                one
                for layout in (*TABLES, GREEN_BUTTON)
                for one in _targets(Path(folder), layout, scale)
            ]
        )


if __name__ == "__main__":
    sys.exit(main())
