"""The attacks' outcomes as a table, as JSON and as a page."""

import json
from collections.abc import Sequence
from pathlib import Path

from wattshed.lab.audit import plots
from wattshed.lab.audit.membership import ROUNDS
from wattshed.lab.audit.outcomes import REPORT_FILE, Outcome, notes_on, table_of
from wattshed.lab.audit.pages import page_from
from wattshed.protocol.files import write_whole
from wattshed.protocol.plan import AnyPlan


def write_report(plan: AnyPlan, outcomes: Sequence[Outcome], json_path: Path) -> Path:
    write_whole(json_path, json.dumps([one.model_dump() for one in outcomes], indent=1).encode())
    page = page_from(
        "attacks.html",
        title=f"Privacy audit: {plan.about.title}",
        rows=table_of(outcomes),
        notes=notes_on(outcomes),
        rounds=ROUNDS,
        trade_off=plots.trade_off(outcomes),
        reconstructions=plots.reconstructions(outcomes),
    )
    write_whole(path := json_path.with_name(REPORT_FILE), page)
    return path
