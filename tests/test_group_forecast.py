"""The group's forecast, through real datasites."""

import time
from datetime import date
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from support import UTC, Federation, request_at, wattshed, write_hourly

from wattshed.datasites import consent
from wattshed.datasites.explanation import explain
from wattshed.datasites.forecast import forecast
from wattshed.datasites.participation import Participation
from wattshed.datasites.readers import read_meter_file
from wattshed.datasites.runner import Runner
from wattshed.orchestrator import group_forecast
from wattshed.orchestrator.group_forecast import forecast_group
from wattshed.protocol.errors import InputError
from wattshed.protocol.masking import GROUP

NEXT_DAY = date(2025, 3, 24)
PLAN = {"task": "forecast", "outputs": ["group_forecast"], "training": {"rounds": 1}}


def finished_study(root, homes, **approval):
    files = [write_hourly(root / "data" / f"home_{n}.csv", n) for n in range(homes)]
    f = Federation(root, files=files, **PLAN).approved(**approval)
    f.run()
    return f


@pytest.fixture(scope="module")
def group(tmp_path_factory):
    return finished_study(tmp_path_factory.mktemp("group"), 17, share_forecasts=True)


class Unable(Runner):
    answer_waiting = Runner.fail_waiting


def asked(f, day=NEXT_DAY, sites=None, zone=UTC, weather=None):
    with f.serving([(Runner if one in (sites or f.sites) else Unable)(one) for one in f.sites]):
        return forecast_group(f.study, day, zone, weather)


def own_forecasts_w(sites, hours=24):
    return sum(forecast(site.folder, hours=hours)["mains_w"] for site in sites).iloc[-24:]


@pytest.mark.parametrize(("day", "hours"), [(NEXT_DAY, 24), (date(2025, 3, 27), 96)])
def test_the_total_is_the_sum_of_the_homes_own_forecasts(group, day, hours):
    table = asked(group, day).table
    np.testing.assert_allclose(table["mains_w"], own_forecasts_w(group.sites, hours), atol=2)
    assert (table[["homes_counted", "homes"]] == 17).all().all()
    assert ((table["p10_w"] < table["mains_w"]) & (table["mains_w"] < table["p90_w"])).all()


def test_absent_homes_are_allowed_for_with_a_wider_band(group, monkeypatch):
    whole, answer = asked(group), Participation.answer

    def drop_out_of_the_sum(participation, query):
        assert (participation.site.name, query.header.kind) != ("home_15", "group_forecast")
        return answer(participation, query)

    monkeypatch.setattr(Participation, "answer", drop_out_of_the_sum)
    part = asked(group, sites=group.sites[:16])
    assert (part.homes_counted, part.homes) == (15, 17)
    np.testing.assert_allclose(part.mains_w, own_forecasts_w(group.sites[:15]) * 17 / 15, atol=2)
    assert (np.array(part.reach_w) > whole.reach_w).all()


def test_fewer_than_fifteen_homes_are_refused_by_the_analyst_and_by_each_site(group):
    with pytest.raises(InputError, match="needs 15 homes, and 14 of 17"):
        asked(group, sites=group.sites[:14])
    hours_s = {"hours_s": pd.Timestamp(NEXT_DAY).timestamp() + 3600 * np.arange(24)}
    step = group.study.progress().forecast_steps + 1
    where = {"round": step, "period": int(hours_s["hours_s"][0]) // 86_400}
    keys = np.array([np.roll(group.mask_key, n) for n in range(15)])
    for count, refusal in ((14, "outside_plan"), (15, None)):
        assert (
            group.ask(
                "group_forecast", hours_s | {GROUP: keys[:count], "past_days": np.ones(32)}, **where
            )[0].refusal
            == refusal
        )
    progress = group.study.progress()
    progress.forecast_steps = step
    group.study.save(progress)


def test_the_band_goes_below_zero_only_if_a_home_exports(group):
    found = asked(group)
    wide = {"reach_w": [1e9] * 24}
    assert (found.model_copy(update=wide).table["p10_w"] == 0).all()
    assert (found.model_copy(update=wide | {"exports": True}).table["p10_w"] < 0).all()


def test_a_day_follows_the_analysts_clock(group):
    table = asked(group, date(2025, 3, 25), zone=ZoneInfo("Asia/Tokyo")).table
    assert table.index[0] == pd.Timestamp("2025-03-24T15:00Z")
    np.testing.assert_allclose(table["mains_w"], own_forecasts_w(group.sites, 39), atol=2)


def test_weather_reaches_the_sites(group):
    times_s = pd.Timestamp("2025-03-01").timestamp() + 3600 * np.arange(26 * 24)
    assert asked(group, weather=(times_s, np.sin(times_s / 1e5))).homes_counted == 17
    with pytest.raises(InputError, match="no temperature near 2025-03-24"):
        asked(group, weather=(times_s[:-72], times_s[:-72] * 0))


def test_no_past_day_that_few_homes_have_is_in_the_sum(group, monkeypatch):
    fresher = write_hourly(group.root / "fresher.csv", 0, first_day="2025-03-05")
    group.site.store.add(read_meter_file(fresher, UTC))
    totals, total_w = [], group_forecast.group_total_w
    monkeypatch.setattr(
        group_forecast, "group_total_w", lambda *sums: totals.append(sums[0]) or total_w(*sums)
    )
    asked(group, date(2025, 3, 26))
    assert totals[0]["errors_kw"][:4].any(axis=1).tolist() == [False, False, True, True]


def test_one_approval_covers_days_and_readings_to_come_until_it_expires(group, monkeypatch):
    with pytest.raises(InputError, match="--day 2025-03-27 or earlier"):
        asked(group, None)
    for n, site in enumerate(group.sites):
        later = write_hourly(group.root / "later.csv", n, first_day="2025-03-24")
        site.store.add(read_meter_file(later, UTC))
    np.testing.assert_allclose(
        asked(group, date(2025, 4, 14)).mains_w, own_forecasts_w(group.sites), atol=2
    )
    assert "shares of the group" in explain(group.site, request_at(group.site))["Left so far"]

    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + 31 * 86_400)
    with pytest.raises(InputError, match="0 of 0"):
        asked(group)


def test_neither_a_plain_approval_nor_a_rule_shares_forecasts(tmp_path):
    f = finished_study(tmp_path, 1)
    assert "also share forecasts" in explain(f.site, request_at(f.site))["What will leave"]
    assert f.ask("readiness", {}, round=1)[0].refusal == "outside_plan"
    done = wattshed("study", "new", tmp_path / "next", "--from", f.study.folder)
    assert done.returncode == 0, done.stderr
    consent.add_rule(f.site, f.site.enrolments()[0], accept_no_privacy=True, days=1)
    f.study = type(f.study)(tmp_path / "next")
    f.submitted()
    assert request_at(f.site).approval.by_rule
    assert not request_at(f.site).approval.forecasts


def test_a_plan_without_the_output_has_no_group_forecast(federation):
    f = federation(homes=1).submitted()
    with pytest.raises(InputError, match="makes no group forecast"):
        f.approve(f.site, share_forecasts=True)
    with pytest.raises(InputError, match="did not approve group forecasts"):
        forecast_group(f.study, None, UTC)
