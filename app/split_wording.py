"""Words and tables about one home's split, which the terminal and the dashboard share."""

from collections.abc import Mapping

import pandas as pd

from wattshed.app.wording import MODEL_NAMES, Rows, figure, left_out_notes, split_scores
from wattshed.datasites.estimates import OTHER, WHY_UNSPLIT, Estimates
from wattshed.datasites.readings import MAINS
from wattshed.datasites.usage import ALWAYS_ON, energy_kwh
from wattshed.models.answers import AnyScores
from wattshed.models.disaggregation.findings import Findings

HOURS_A_YEAR = 8766
VARIANT_NAMES = {"local": "Local only"} | {n: MODEL_NAMES[n] for n in ("shared", "fine_tuned")}
JOINING_KEY = (
    "MAE on your test days. Local only is trained on this home alone, without the study. Each "
    "appliance keeps the model that did best on the validation days, which come before those."
)


def label(column: str) -> str:
    return column.removesuffix("_w").replace("_", " ")


def split_notes(estimates: Estimates) -> list[str]:
    findings = estimates.findings
    notes = left_out_notes(findings.untrained, findings.folded)
    if findings.ticked_off:
        notes.append(f"Ticked off, and so at zero: {', '.join(findings.ticked_off)}.")
    if findings.solar_estimated:
        notes.append(
            "The home exports power that no column accounts for, so solar_w is an estimate. "
            "For a surer split, give the panels' readings as solar_w, positive when they supply."
        )
    if unsplit := (estimates.table[MAINS].notna() & estimates.table[OTHER].isna()).sum():
        notes.append(f"{unsplit:,} steps with a mains reading were not split: {WHY_UNSPLIT}")
    if findings.coarser_hours >= 0.1:
        notes.append(
            f"{findings.coarser_hours:,.1f} hours of readings are coarser than "
            f"{estimates.interval_s} s, and were not used."
        )
    return notes


def energy_rows(estimates: Estimates) -> Rows:
    kwh = energy_kwh(estimates.uses, estimates.interval_s)
    return [
        {
            "Appliance": label(str(column)),
            "kWh": f"{used:,.1f}",
            "Share": figure(used / kwh.sum() if kwh.sum() > 0 else None, ".0%"),
        }
        for column, used in kwh.items()
    ]


def always_on_summary(daily: pd.DataFrame) -> str:
    if pd.isna(power_w := daily[ALWAYS_ON].median()):
        return ""
    return f"Always on: {power_w:,.0f} W, or {power_w * HOURS_A_YEAR / 1000:,.0f} kWh a year."


def joining_rows(scores: Mapping[str, AnyScores], findings: Findings) -> Rows:
    """None where the home had no sub-meters to train on."""
    if "local" not in (found := split_scores(scores)):
        return []
    return [
        {"Appliance": label(name)}
        | {
            f"{title} MAE W": figure(one.mae_w if one else None, ".1f")
            for variant, title in VARIANT_NAMES.items()
            for one in [found[variant].appliances.get(name) if variant in found else None]
        }
        | {"Kept": VARIANT_NAMES[findings.variants[name]]}
        for name in found["kept"].appliances
    ]


def joining_verdict(scores: Mapping[str, AnyScores]) -> str:
    found = split_scores(scores)
    alone_w, kept_w = (round(found[name].mean.mae_w, 1) for name in ("local", "kept"))
    answer = "Yes" if kept_w < alone_w else "No"
    return f"{answer}: the mean error is {kept_w} W with what you keep, and {alone_w} W alone."
