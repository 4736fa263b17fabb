"""What privacy costs in accuracy and time, and what attacks achieve.

WATTSHED_DATA names a folder that holds `citylearn/` and `redd/`. `--full` adds CityLearn studies
that start from no model.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

from parts import private_studies, secure_sum
from parts.running import verdict


def main() -> int:
    parts = [
        private_studies.budgets,
        private_studies.fine_tuned,
        private_studies.redd,
        secure_sum.targets,
    ]
    if "--full" in sys.argv:
        parts += [partial(private_studies.from_nothing, network=one) for one in ("lstm", "deepar")]
    with tempfile.TemporaryDirectory() as scratch:
        targets = [target for part in parts for target in part(Path(scratch))]
    return verdict(targets)


if __name__ == "__main__":
    sys.exit(main())
