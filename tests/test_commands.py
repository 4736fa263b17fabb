"""The commands, as separate processes."""

import json
import re
import subprocess
import sys
from contextlib import suppress
from typing import get_args

import numpy as np
import pandas as pd
import psutil
import pytest
from support import (
    ROOT,
    files_under,
    request_at,
    run_as_documented,
    running,
    succeeds,
    until,
    wattshed,
    write_plan,
)

from wattshed.datasites.release import released_so_far
from wattshed.lab.mock import write_mock_homes
from wattshed.protocol.messages import QUERIES
from wattshed.protocol.plan import DisaggregationPlan, ForecastPlan
from wattshed.protocol.sections import DisaggregationData, Section


def test_forecasts_work_as_the_docs_give_them(tmp_path):
    said = run_as_documented("forecast.md", tmp_path)
    assert "Homes counted: 16 of 16" in said
    assert "Mean of 7 days" in said
    rows = {"tomorrow": 24, "ahead": 96, "own": 24, "group": 24}
    assert {name: len(pd.read_csv(tmp_path / f"{name}.csv").dropna()) for name in rows} == rows
    scores = json.loads((tmp_path / "run/study/results.json").read_text())["scores"]
    assert scores["fine_tuned"]["error"] < scores["seven_day_mean"]["error"] == 1


def test_a_file_is_split_as_the_docs_give_it(tmp_path):
    said = run_as_documented("disaggregate.md", tmp_path)
    assert "Always on: " in said
    assert re.search("do not show fridge, .* counts as other", said)
    split, daily = pd.read_csv(tmp_path / "split.csv"), pd.read_csv(tmp_path / "daily.csv")
    assert daily["fridge_kwh"].sum() == pytest.approx(split["fridge_w"].sum() / 60_000, abs=0.01)
    assert list(pd.read_csv(tmp_path / "runs.csv")) == [
        "appliance",
        "start",
        "end",
        "minutes",
        "kwh",
    ]
    assert not pd.read_csv(tmp_path / "mine.csv")["fridge_w"].eq(0).all()
    assert pd.read_csv(tmp_path / "mine.csv")["car_p90_w"].eq(0).all()


def test_the_by_hand_path_works_as_the_docs_give_it(tmp_path):
    said = run_as_documented("study.md", tmp_path)
    assert re.search(r"Round 3/4 +sites 3/3 +loss -?[\d.]+ .* left", said)
    assert "Always off MAE W" in said
    assert "Did joining help me?" in said
    results = json.loads((tmp_path / "coop/appliances/results.json").read_text())
    assert results["sites"] == ["north", "south", "west"]
    fridge = results["scores"]["fine_tuned"]["appliances"]["fridge"]
    assert fridge["mae_w"] < fridge["always_off_mae_w"]
    for name in ("north.csv", "south.csv"):
        assert len(pd.read_csv(tmp_path / name).dropna()) == 14 * 1440


@pytest.mark.parametrize(("plan", "column"), [(DisaggregationPlan, 2), (ForecastPlan, 3)])
def test_the_docs_name_every_setting_of_a_plan_with_its_default(plan, column):
    top, *parts = (ROOT / "docs" / "plan.md").read_text().split("\n## `[")
    tables = {part.partition("]")[0]: part for part in parts}
    fields = [(top, *one) for one in plan.model_fields.items()]
    for table, name, field in fields:
        section = (*get_args(field.annotation), field.annotation)[0]
        if isinstance(section, type) and issubclass(section, Section):
            fields += [(tables[name], *one) for one in section.model_fields.items()]
            continue
        rows = [line.split("|") for line in table.splitlines() if line.startswith("|")]
        (row,) = [row for row in rows if f"`{name}`" in row[1]]
        if isinstance(field.default, int | float | str):
            default = row[min(column, len(row) - 3)]  # one column where both tasks agree
            assert default.strip(' `"') == str(field.default).lower(), name


def test_help_loads_nothing_heavy():
    code = "import sys, wattshed.app.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-P", "-c", code], text=True).split()
    assert not {"numpy", "pydantic", "syft", "torch", "streamlit"} & set(loaded)


def test_an_owner_decides_by_command(federation):
    f = federation(homes=1, about={"purpose": "[red]Plain[/red] :smile: text"}).submitted()
    site = f.site.folder
    assert "[red]Plain[/red] :smile: text" in succeeds("site", "show", site, "1")
    code = succeeds("site", "show", site, "study", "--code")
    assert all(f"def {name}" in code for name in ("update", "simulate_home"))

    unconfirmed = wattshed("site", "approve", site, "1")
    assert (unconfirmed.returncode, request_at(f.site).state) == (2, "waiting")
    succeeds("site", "rule", "add", site, "The co-operative", "--accept-no-privacy")
    assert "The co-operative" in succeeds("site", "rule", "list", site)
    assert "approved" in succeeds("site", "requests", site)
    succeeds("site", "revoke", site, "1")
    succeeds("site", "reject", site, "1", "--reason", "[b]Not this year")
    assert re.search(
        r"home_1 +refused +\[b\]Not this year", succeeds("study", "status", f.study.folder)
    )


def test_any_text_prints_on_an_ascii_terminal(federation, monkeypatch):
    f = federation(homes=1, about={"purpose": "\u00c9nergie\u200c"}).submitted()
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert r"\xc9nergie" in succeeds("site", "show", f.site.folder, "1")
    assert request_at(f.site).plan().about.purpose == "\u00c9nergie\u200c"


@pytest.mark.parametrize("task", ["disaggregate", "forecast"])
def test_a_new_plan_is_private_and_runs_once_it_is_filled_in(federation, task):
    f = federation(homes=1)
    succeeds("study", "new", study := f.root / "new", "--task", task)
    path = study / "plan.toml"
    path.write_text(path.read_text().replace('""', '"Filled in"'))
    assert "give data.first_day and data.last_day" in wattshed("study", "submit", study).stderr
    path.write_text(re.sub(r"# (\w+_day = )2026", r"\g<1>2025", path.read_text()))
    assert "too small to gain" in succeeds("study", "submit", study)
    succeeds("site", "approve", f.site.folder, "new")
    assert re.search(r"0\.00 +3\.00", succeeds("site", "budget", f.site.folder))


def test_a_query_that_crashes_two_workers_is_refused_and_none_outlives_its_server(federation):
    f = federation(homes=1, training={"local_steps": 10_000}, model={"width": 64}).approved()

    def next_worker(server):
        def workers():
            with suppress(psutil.Error):
                children = psutil.Process(server.pid).children()
                return [one for one in children if "wattshed.datasites.worker" in one.cmdline()]

        return until(workers)[0]

    with running("site", "serve", f.site.folder) as server:
        f.send()
        for _ in range(2):
            (crashed := next_worker(server)).kill()
            crashed.wait()
        assert f.reply()[0].refusal == "failed"
        until(lambda: not f.mailbox(f.site).waiting(QUERIES))
        assert "already being served" in wattshed("site", "serve", f.site.folder).stderr
        loaded = " ".join(part.path for part in psutil.Process(server.pid).memory_maps())
        assert not any(library in loaded for library in ("libtorch", "pandas", "pyarrow"))
        f.send()
        worker = next_worker(server)
    with suppress(psutil.NoSuchProcess):
        until(lambda: worker.status() == psutil.STATUS_ZOMBIE)
    assert released_so_far(f.site, request_at(f.site)) == {}


def test_a_simulation_makes_a_site_for_each_home_and_resumes(simulated):
    out = simulated / "out"
    assert sorted(path.name for path in (out / "sites").iterdir()) == ["home_1", "home_2", "home_3"]
    before = (out / "study/results.json").read_bytes()
    assert len(json.loads(before)["sites"]) == 3

    again = succeeds("simulate", simulated / "plan.toml", simulated / "data", "--out", out)
    assert "Always off MAE W" in again
    assert (out / "study/results.json").read_bytes() == before


def test_disaggregate_reads_the_mains_alone_and_its_parts_add_up(simulated, tmp_path):
    home = pd.read_csv(simulated / "data/home_1.csv").drop(range(100, 130))
    home.to_csv(tmp_path / "all.csv", index=False)
    home[["timestamp", "mains_w"]].to_csv(tmp_path / "mains.csv", index=False)
    for name in ("all", "mains"):
        model, out = simulated / "out/sites/home_1", tmp_path / f"{name}-out.csv"
        succeeds("disaggregate", tmp_path / f"{name}.csv", "--model", model, "--out", out)
    assert out.read_bytes() == (tmp_path / "all-out.csv").read_bytes()

    split = pd.read_csv(out)
    names = DisaggregationData().appliance_columns
    bands = [name[:-2] + end for name in names for end in ("_p10_w", "_p90_w")]
    assert list(split) == ["timestamp", "mains_w", *names, "other_w", *bands]
    assert split["timestamp"][0] == "2025-03-03T00:00:00Z"
    assert split.iloc[100:130, 1:].isna().all().all()
    parts = split.dropna()[[*names, "other_w"]]
    assert (parts >= 0).all().all()
    assert parts.drop(columns="other_w").max().max() > 0
    np.testing.assert_allclose(parts.sum(axis=1), home["mains_w"], atol=1e-6)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("inspect absent.csv", "absent.csv: No such file"),
        ("inspect data", "is a folder"),
        ("inspect data/home_1.csv --timezone Mars/Olympus", "not a time zone"),
        ("disaggregate data/home_1.csv --out x.csv --without frig", "'frig' is no appliance"),
        ("disaggregate data/home_1.csv --out x.csv --runs ./x.csv", "name the same file"),
        ("disaggregate data/home_1.csv --out x.csv --daily data/home_1.csv", "--daily names an"),
        ("site lacks out/sites/home_1 frig", "'frig' is no appliance"),
        ("disaggregate data/home_1.csv --model data --out x.csv", "holds no model"),
        ("disaggregate data/home_1.csv --model out/study --out data/home_1.csv", "would be lost"),
        ("simulate plan.toml data --out data", "already holds something"),
        ("simulate data/home_1.csv data --out new", "over 64 KB"),
        ("demo --no-dashboard --out out", "another plan or other data"),
        ("dashboard data", "is not a site's folder"),
        ("site init out/sites/home_1", "already holds something"),
        ("site requests data", "is not a site"),
        ("site join out/sites/home_1 wattshed-invitation:abc", "not a whole invitation"),
        ("site join out/sites/home_1 plan.toml", "not a whole invitation"),
        ("site add out/sites/home_1 plan.toml", "no table"),
        ("study new out/study", "already holds something"),
        ("study run data", "is not a study"),
        ("forecast data/home_1.csv --out data/home_1.csv", "would be lost"),
        ("forecast data/home_1.csv --model out/sites/home_1 --out x.csv", "finished no study"),
        ("study new next --from out/study --analyst Other", "analyst and relay stay"),
        ("study new next --first-day 2026-01-01", "go with --from"),
        ("data fetch citylearn --out data", "already holds something"),
    ],
)
def test_bad_input_gets_one_line_and_status_2_and_changes_nothing(simulated, command, cause):
    before = files_under(simulated)
    done = wattshed(*command.split(), cwd=simulated)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    assert cause in done.stderr
    assert files_under(simulated) == before


def test_a_simulation_starts_afresh_after_a_bad_file_or_a_kill_during_set_up(tmp_path):
    last = write_mock_homes(tmp_path / "data", homes=4, days=1)[-1]
    last.write_text("no readings")
    command = "simulate", write_plan(tmp_path / "plan.toml"), last.parent, "--out", tmp_path / "out"
    done = wattshed(*command)
    assert done.returncode == 2
    assert last.name in done.stderr
    assert not (tmp_path / "out/sites").exists()

    last.unlink()
    with running(*command):
        until((tmp_path / "out/sites").exists)
    assert "took the finished model: 3" in succeeds(*command)
