"""How fast each page draws and each click is answered, in Chromium, on large inputs.

The owner has a year at one minute with sub-meters, and the analyst a finished study of the 537
Swiss homes. Name `owner` or `analyst` to run one.
"""

import statistics
import sys
import tempfile
from collections.abc import Callable
from datetime import time
from pathlib import Path
from zoneinfo import ZoneInfo

from parts.browser import Timer, timer_for
from parts.many_sites import PATIENT, enrolled, swiss_homes
from parts.plans import quick_forecast
from parts.running import Target, verdict

from wattshed.app import api

DRAW_S, CLICK_S, REPEATS = 2.0, 0.5, 3
# Each page, and what to press on it. The last press puts it back as it was.
OWNER = {
    "My energy": [
        *("All", "Month", "Week", "Day", "car", "car"),
        *("Use and cost", "Cost", "Month", "Tomorrow", "Did joining help?", "Over time"),
    ],
    "Requests": [],
    "Privacy": [],
    "Readings": [],
    "Tariff": [],
}
ANALYST = {
    "Results": ["Clusters", "The group's forecast", "Scores"],
    "Sites": [],
    "Progress": [],
    "Plan": [],
    "Compare": [],
    "Budgets and attacks": [],
    "Receipts": [],
}


def _targets(who: str, timer: Timer, pages: dict[str, list[str]]) -> list[Target]:
    print(f"{who}: the link came after {timer.start_s:.1f} s")
    first = timer.opened()
    targets = [
        Target(f"{who}, the first page's first chart, s", first.chart_s, DRAW_S),
    ]
    print(f"{who}: the first page was complete after {first.whole_s:.1f} s")
    for page, presses in pages.items():
        draws, clicks = [], []
        for _ in range(REPEATS):
            timer.went(next(other for other in reversed(pages) if other != page))
            draws.append(timer.went(page))
            clicks.append([timer.pressed(text) for text in presses])
        targets.append(Target(f"{who}, {page}: its slowest draw, s", max(draws), DRAW_S))
        if presses:
            usual = [statistics.median(each) for each in zip(*clicks, strict=True)]
            print(
                *(
                    f"{text} {s:.2f} ({f:.2f} at first)"
                    for text, s, f in zip(presses, usual, clicks[0], strict=True)
                ),
                sep=", ",
            )
            targets.append(
                Target(f"{who}, {page}: its slowest kind of click, s", max(usual), CLICK_S)
            )
    return targets


def a_year(root: Path) -> Path:
    site = api.Site.create(root / "home", ZoneInfo("Europe/London"))
    api.add_files(site, api.write_mock_homes(root / "files", homes=1, days=365))
    night = api.Band(start=time(0, 30), end=time(7, 30), price_per_kwh=0.1)
    api.set_tariff(site, api.Tariff(price_per_kwh=0.3, bands=[night], standing_charge_a_day=0.5))
    return site.folder


def owner(root: Path) -> list[Target]:
    with timer_for(a_year(root)) as timer:
        return _targets("Owner", timer, OWNER)


def analyst(root: Path) -> list[Target]:
    clustering = {"method": "clustered", "clusters": 4}
    plan = quick_forecast(2, federation=PATIENT, clustering=clustering)
    with enrolled(root, plan, swiss_homes()) as (study, sites, _):
        with api.hosted(sites):
            api.see_through(study)
        with timer_for(study.folder) as timer:
            return _targets("Analyst", timer, ANALYST)


def main() -> int:
    parts: list[Callable[[Path], list[Target]]] = [owner, analyst]
    targets = []
    for part in (one for one in parts if one.__name__ in sys.argv or len(sys.argv) == 1):
        with tempfile.TemporaryDirectory() as folder:
            targets += part(Path(folder))
    return verdict(targets)


if __name__ == "__main__":
    sys.exit(main())
