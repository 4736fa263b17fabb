"""Tariffs, costs, and the other pieces that the pages and the Python calls are built from."""

import csv
import io
import json
import subprocess
import sys
import tempfile
from dataclasses import replace
from datetime import time
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ROOT, UTC, request_at, until

from wattshed.app.background import Job
from wattshed.app.dashboard.charts import peak_rows
from wattshed.app.dashboard.later import awaited, begun
from wattshed.app.status_wording import status_rows
from wattshed.datasites.costs import EARNED, STANDING, UNASSIGNED, daily_costs
from wattshed.datasites.csv_output import csv_of_texts
from wattshed.datasites.disaggregate import disaggregate
from wattshed.datasites.estimates import Estimates
from wattshed.datasites.explanation import custom_changes
from wattshed.datasites.readings import Readings
from wattshed.datasites.results import latest_finished
from wattshed.datasites.runner import Runner
from wattshed.datasites.site import Site
from wattshed.datasites.tariff import Band, Tariff, tariff_from
from wattshed.models.disaggregation.findings import Findings
from wattshed.orchestrator.requests import site_statuses
from wattshed.protocol.errors import InputError
from wattshed.protocol.request import ENTRY_FILE, SHAPES_FILE

MONDAY = pd.Timestamp("2025-03-03", tz="UTC")
FLAT = Tariff(price_per_kwh=0.3, standing_charge_a_day=0.5, export_price_per_kwh=0.05)


def prices(bands, first, hours, zone=UTC):
    starts = pd.date_range(first, periods=hours, freq="h", tz="UTC")
    return Tariff(price_per_kwh=1, bands=bands).prices(starts, 3600, zone).round(6).tolist()


def test_a_band_passes_midnight_from_the_day_it_starts_and_may_begin_within_a_step():
    night = Band(days="weekends", start=time(23, 30), end=time(1), price_per_kwh=0)
    assert prices([night], "2025-03-07 23:00", 2) == [1, 1]
    assert prices([night], "2025-03-09 22:00", 4) == [1, 0.5, 0, 1]


def test_bands_follow_the_sites_clock_and_the_later_counts():
    whole_day = Band(start=time(0), end=time(0), price_per_kwh=2)
    peak = Band(start=time(17), end=time(18), price_per_kwh=5)
    london = ZoneInfo("Europe/London")
    assert prices([whole_day, peak], "2025-03-29 16:00", 2, london) == [2, 5]
    assert prices([whole_day, peak], "2025-03-30 16:00", 2, london) == [5, 2]


def test_a_price_that_is_no_number_is_named():
    with pytest.raises(InputError, match="price_per_kwh"):
        tariff_from({"price_per_kwh": float("nan")})


def costs_of(folder, mains_w, steps_in_one, load_w=None):
    """A day by the minute, split more coarsely, with a fridge that draws a seventh of the load."""
    site, start_s = Site.create(folder / "site", UTC), MONDAY.timestamp() + 60 * np.arange(1440)
    site.store.add(Readings(start_s, np.full(1440, 60.0), {"mains_w": mains_w}))
    net_w = mains_w.reshape(-1, steps_in_one).mean(1)
    load_w = net_w.clip(0) if load_w is None else load_w
    columns = {"mains_w": net_w, "fridge_w": load_w / 7, "other_w": load_w * 6 / 7}
    index = pd.date_range(MONDAY, periods=len(net_w), freq=f"{steps_in_one}min")
    table = pd.DataFrame(columns | {"fridge_p10_w": 0, "fridge_p90_w": 0}, index)
    (day,) = daily_costs(site, Estimates(table, 60 * steps_in_one, Findings()), FLAT).to_dict(
        "records"
    )
    return day


@settings(max_examples=15)
@given(st.integers(0, 99), st.sampled_from([1, 5, 30, 60]))
def test_the_bill_is_the_meters_at_any_interval(seed, steps_in_one):
    mains_w = np.random.default_rng(seed).normal(200, 1000, 1440).round()
    with tempfile.TemporaryDirectory() as folder:
        day = costs_of(Path(folder), mains_w, steps_in_one)
    bought_kwh, sold_kwh = ((sign * mains_w).clip(0).sum() / 60_000 for sign in (1, -1))
    assert (day.pop(STANDING), day.pop(EARNED)) == pytest.approx((0.5, -0.05 * sold_kwh), abs=1e-3)
    assert sum(day.values()) == pytest.approx(0.3 * bought_kwh, abs=1e-3)


def test_what_a_battery_takes_is_not_billed_to_the_fridge(tmp_path):
    mains_w = np.where(np.arange(1440) < 240, 3700.0, 700.0)
    day = costs_of(tmp_path, mains_w, 1, np.full(1440, 700.0))
    assert (day["fridge_cost"], day[UNASSIGNED]) == pytest.approx((0.72, 3.6), abs=1e-3)


@given(st.integers(0, 99), st.integers(1, 50_000))
def test_thinning_keeps_every_peak_and_every_long_gap(seed, count):
    rng = np.random.default_rng(seed)
    values, apart = rng.random(count), count // 100 + 1
    peaks = np.arange(rng.integers(apart), count, apart)
    values[peaks] = rng.choice([-9, 9], len(peaks))
    values[count // 2 : count // 2 + count // 20] = np.nan
    rows = peak_rows([values])
    assert len(rows) <= 1202
    assert set(peaks[np.isfinite(values[peaks])]) <= set(rows)
    assert np.isnan(values[rows]).any() == np.isnan(values).any()


@given(st.text('=+-@,;\t\n "a1'), st.sampled_from(",;\t"))
def test_no_cell_of_a_download_is_a_formula_whatever_splits_it(text, separator):
    written = csv_of_texts([{"Site": text, "Reason": text}]).decode("utf-8-sig")
    cells = [cell for row in csv.reader(io.StringIO(written), delimiter=separator) for cell in row]
    assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]


def test_the_python_calls_load_torch_only_when_one_needs_it():
    code = """
import sys, wattshed.app.api
assert "torch" not in sys.modules
from wattshed.app.api import *
assert "torch" in sys.modules and callable(see_through)
"""
    subprocess.run([sys.executable, "-P", "-c", code], check=True)


def test_the_python_example_runs(tmp_path):
    command = [sys.executable, ROOT / "examples" / "from_python.py", tmp_path]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "Rounds: 2. Sites: 3." in said
    assert "Verified, at ε = 3.0." in said


def test_a_sites_own_model_gives_way_where_the_readings_are_too_coarse_for_it(federation):
    study = federation(homes=1).approved()
    study.run()
    assert disaggregate(study.site.folder).interval_s == 60
    start_s = MONDAY.timestamp() - 1800 * np.arange(2000, 0, -1)
    study.site.store.add(Readings(start_s, np.full(2000, 1800.0), {"mains_w": np.full(2000, 1e3)}))
    estimates = disaggregate(study.site.folder)
    assert (estimates.interval_s, estimates.findings.coarser_hours) == (1800, 0)


def test_the_groups_energy_adds_up_every_homes_estimates(federation):
    secure = {"secure_sum": True}
    study = federation(homes=4, mains_only=1, outputs=["scores", "group_energy"], federation=secure)
    found = study.approved().run().group_kwh_a_day
    each_w = [
        latest_finished(one, "disaggregate")[1].estimates().uses.mean() for one in study.sites
    ]
    assert list(found.values()) == pytest.approx((sum(each_w) * 24 / 1000).tolist(), abs=1e-3)


def test_a_site_that_missed_its_deadline_shows_as_offline(federation):
    study = federation(federation={"deadline_s": 3}).approved()
    study.run([Runner(study.site)])
    rows = status_rows(study.study, site_statuses(study.study))
    assert [row["State"] for row in rows] == ["approved", "offline"]


def test_custom_code_shows_whole_with_what_is_new_since_the_last_approved(federation):
    study = federation(homes=1).approved()
    lines, first = [f"line_{n} = {n}" for n in range(30)], request_at(study.site)
    files = {ENTRY_FILE: "\n".join(lines), SHAPES_FILE: ""}
    assert custom_changes(study.site, replace(first, files=files)).count("\n+line_") == 30
    with study.site.database.transaction() as db:
        db.execute("UPDATE requests SET files = ?", (json.dumps(files),))
    later = replace(first, number=2, files={ENTRY_FILE: "\n".join(["import os", *lines])})
    changes = custom_changes(study.site, later).splitlines()[3:]
    assert changes == ["+import os", *(f" {line}" for line in lines)]


def test_a_job_tells_of_its_failure_and_runs_only_once(tmp_path):
    job, site = Job(tmp_path, "serve"), Site.create(tmp_path / "site", UTC)
    job.start("site", "serve", tmp_path)
    until(lambda: not job.is_running())
    assert "is not a site" in job.failure()
    job.start("site", "serve", site.folder)
    with pytest.raises(InputError, match="running already"):
        job.start("--help")
    job.stop()
    until(lambda: not job.is_running())
    assert job.failure() is None


def test_slow_work_is_done_once_unless_it_failed():
    tries = []

    def work():
        tries.append(1)
        return 1 / (len(tries) - 1)

    with pytest.raises(ZeroDivisionError):
        awaited(begun("a test", 1, work), "Busy.")
    assert [awaited(begun("a test", 1, work), "Busy.") for _ in range(2)] == [1, 1]
