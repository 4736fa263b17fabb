"""Many real datasites over a real NATS relay, many rounds, and what one site needs.

Name parts to run only those: sites, rounds, footprint, absence.
"""

import sys
import tempfile
from pathlib import Path

from parts.absence import absence
from parts.footprint import footprint
from parts.many_sites import many_rounds, many_sites
from parts.running import verdict

PARTS = {"footprint": footprint, "rounds": many_rounds, "absence": absence, "sites": many_sites}


def main(names: list[str]) -> int:
    targets = []
    for name in names or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            targets += PARTS[name](Path(scratch))
    return verdict(targets)


if __name__ == "__main__":
    sys.exit(main([one for one in sys.argv[1:] if one != "--full"]))
