"""The reports' pictures, as SVG that a page can hold."""

import io
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wattshed.lab.audit.outcomes import Cost, Outcome, budget_name

MEASURED, LIMIT, PLAIN = "#1f6fb2", "#c4491c", "#666666"
PANEL_INCHES = 3.4, 2.8
PANELS_A_ROW = 3


def _panels(count: int) -> tuple[Figure, list[Axes]]:
    columns = 2 if count == 4 else min(count, PANELS_A_ROW)
    rows, (width, height) = -(-count // columns), PANEL_INCHES
    figure = Figure((width * columns, height * rows), layout="constrained")
    panels = [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _svg(figure: Figure) -> str:
    for panel in figure.axes:
        panel.legend(frameon=False, fontsize="small")
    text = io.StringIO()
    figure.savefig(
        text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
    )
    return "<svg" + text.getvalue().partition("<svg")[2]


def trade_off(outcomes: Sequence[Outcome]) -> str:
    costs, names = (
        [one for one in outcomes if isinstance(one, Cost)],
        list(map(budget_name, outcomes)),
    )
    figure, (*first, guessing, bounds) = _panels(2 + bool(costs))
    for error in first:
        error.plot(names, [one.error for one in costs], "o-", color=MEASURED, label="Shared model")
        if before := costs[0].starting_error:
            error.axhline(before, color=PLAIN, linestyle=":", label="Before the study")
        error.set_ylim(0, 1.2 * max(one.error for one in costs))
        error.set(title="Error on test days", ylabel=costs[0].measure)
    guessing.plot(
        names,
        [100 * one.membership_accuracy for one in outcomes],
        "o-",
        color=MEASURED,
        label="Measured",
    )
    guessing.plot(
        names,
        [100 * one.best_possible_accuracy for one in outcomes],
        "_",
        markersize=16,
        color=LIMIT,
        label="Best possible",
    )
    guessing.axhline(50, color=PLAIN, linestyle=":", label="A coin")
    guessing.set(title="Was this day there?", ylabel="right guesses, %")
    bounds.plot(
        names,
        [one.epsilon_lower_bound for one in outcomes],
        "o-",
        color=MEASURED,
        label="Lower bound",
    )
    bounds.plot(
        names,
        [one.epsilon or float("nan") for one in outcomes],
        "_",
        markersize=16,
        color=LIMIT,
        label="Claimed",
    )
    bounds.set(title="Canary audit", ylabel="ε")
    return _svg(figure)


def reconstructions(outcomes: Sequence[Outcome]) -> str:
    figure, panels = _panels(len(outcomes))
    for panel, outcome in zip(panels, outcomes, strict=True):
        found = outcome.reconstruction
        panel.stairs(found.true_w, baseline=None, color=PLAIN, linewidth=3, alpha=0.5, label="True")
        panel.stairs(found.rebuilt_w, baseline=None, color=LIMIT, label="Rebuilt")
        title = f"{budget_name(outcome)}: {found.verdict}"
        panel.set(title=title, xlabel="hour", ylabel="W", xticks=range(0, 25, 6))
    return _svg(figure)
