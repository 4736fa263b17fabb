"""What a meter file holds, as an owner sees it on a terminal."""

from wattshed.app.printing import plain_console, print_facts
from wattshed.app.site_wording import inspection_facts
from wattshed.datasites.inspection import Inspection
from wattshed.protocol.text import printable

PLOT_ROWS = 4
BARS, ASCII_BARS = " ▁▂▃▄▅▆▇█", " ..::||##"
GAP = "x"
MONTHS_SHOWN = 24


def plot(plot_w: list[float | None], bars: str) -> list[str]:
    top_w, steps = max((one or 0 for one in plot_w), default=0) or 1, len(bars) - 1
    heights = [None if one is None else round(one / top_w * PLOT_ROWS * steps) for one in plot_w]
    lines = [
        "".join(
            (" " if row else GAP) if one is None else bars[min(max(one - row * steps, 0), steps)]
            for one in heights
        )
        for row in reversed(range(PLOT_ROWS))
    ]
    return [*lines, f"0 to {top_w:,.0f} W" + f"; {GAP} is a gap" * (None in plot_w)]


def print_inspection(found: Inspection, verb: str = "", *, briefly: bool = False) -> None:
    if briefly:
        print(printable(f"{found.file}, meter {found.meter}: {found.import_kwh:,.2f} kWh imported"))
        return
    months = [f"{month} {kwh:,.1f}" for month, kwh in found.monthly_import_kwh.items()]
    bars = ASCII_BARS if plain_console().options.ascii_only else BARS
    print(printable(f"{verb} {found.file}".strip() + f", meter {found.meter}" * bool(found.meter)))
    facts = inspection_facts(found) | {
        "By month": ", ".join(months[-MONTHS_SHOWN:]) + " kWh",
        "Import": "\n".join(plot(found.plot_w, bars)),
    }
    print_facts({f"  {name}": fact for name, fact in facts.items()})
