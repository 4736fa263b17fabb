"""What an owner gets from `disaggregate`, with the shipped starting model."""

from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from support import UTC, default_plan, mock_series

from wattshed.app.split_wording import split_notes
from wattshed.datasites.csv_output import write_csv
from wattshed.datasites.disaggregate import disaggregate
from wattshed.datasites.estimates import Estimates
from wattshed.datasites.lacking import set_lacking
from wattshed.datasites.mock import mock_home
from wattshed.datasites.readers import read_meter_file
from wattshed.datasites.site import Site
from wattshed.datasites.usage import daily_usage, runs
from wattshed.models.appliances import STANDARD_APPLIANCES
from wattshed.models.disaggregation import pretraining
from wattshed.models.disaggregation.calibration import calibration_of
from wattshed.models.disaggregation.findings import Findings
from wattshed.models.disaggregation.scores import scores_from
from wattshed.models.disaggregation.starting import STARTING_MODEL, starting_model, starting_weights
from wattshed.protocol.errors import InputError
from wattshed.protocol.tensors import from_bytes, shapes_of

SUB_METERS = [f"{name}_w" for name in STANDARD_APPLIANCES]


def home_of(*, days=3, interval_s=60, seed=0, owning=()):
    home = mock_home(
        interval_s=interval_s, steps=days * 86_400 // interval_s, seed=[seed], owning=owning
    )
    return home if "solar" in owning else home.assign(mains_w=home["load_w"])


@pytest.fixture
def split(tmp_path):
    def of(table, **options):
        write_csv(table, tmp_path / "home.csv")
        return disaggregate(tmp_path / "home.csv", timezone="UTC", **options)

    return of


def assert_adds_up(estimates):
    assert (estimates.uses.dropna() >= 0).all().all()
    supplied_w = estimates.sources.sum(axis=1).where(estimates.table["other_w"].notna(), 0)
    np.testing.assert_allclose(estimates.uses.astype(float).sum(axis=1), supplied_w, atol=1e-6)
    for name in estimates.appliances:
        low, middle, high = (estimates.table[name + end] for end in ("_p10_w", "_w", "_p90_w"))
        assert not ((low > middle) | (middle > high)).any()


def test_the_starting_model_beats_always_off_in_new_homes_and_its_bands_hold():
    plan = default_plan(data={"appliances": STANDARD_APPLIANCES})
    model = starting_model(60)
    sums = sum(model.sums(mock_series(plan, seed=seed, days=4)) for seed in range(100, 112))
    scores = scores_from(sums, STANDARD_APPLIANCES)
    assert all(one.mae_w < one.always_off_mae_w for one in scores.appliances.values())
    assert scores.error < 0.5
    assert 0.72 < scores.mean.in_band < 0.92


def test_an_appliance_that_the_home_lacks_stays_near_zero(split):
    lacking_kwh, all_kwh = 0, 0
    for seed in range(8):
        home = home_of(seed=seed)
        absent = [name for name in SUB_METERS if not home[name].any()]
        lacking_kwh += split(home[["mains_w"]]).table[absent].sum().sum()
        all_kwh += home["mains_w"].sum()
    assert lacking_kwh < 0.03 * all_kwh


def test_deleting_the_sub_meters_changes_nothing(split):
    home = home_of()
    with_all, with_none = split(home[["mains_w", *SUB_METERS]]), split(home[["mains_w"]])
    pd.testing.assert_frame_equal(with_all.table, with_none.table)
    assert_adds_up(with_none)


@pytest.mark.parametrize("cut", [1, 333, 1441])
def test_a_step_gets_the_same_answer_wherever_the_file_begins_or_is_cut_up(split, cut):
    home = home_of(days=10)[["mains_w"]]
    whole, later = split(home).uses, split(home[cut:]).uses
    np.testing.assert_allclose(later[480:], whole[cut + 480 :], atol=2)


def test_metered_solar_and_a_battery_count_as_supply(split):
    home = home_of(owning=["solar"]).assign(battery_w=np.resize([300.5, -200.25, 0], 4320))
    home["mains_w"] = home["load_w"] - home["solar_w"] - home["battery_w"]
    home.loc[home.index[700:710], "solar_w"] = np.nan
    estimates = split(home[["mains_w", "solar_w", "battery_w"]])
    assert_adds_up(estimates)
    (note,) = split_notes(estimates)
    assert note.startswith("10 steps with a mains reading were not split")


def test_an_empty_supply_column_is_no_supply_and_a_file_that_cannot_be_split_is_refused(split):
    home = home_of()[["mains_w"]]
    pd.testing.assert_frame_equal(split(home.assign(solar_w=np.nan)).table, split(home).table)
    with pytest.raises(InputError, match="check that the unit is watts"):
        split(home + 150_000)


@pytest.mark.parametrize("interval_s", [60, 1800])
def test_unmetered_solar_is_estimated_and_said_to_be(split, interval_s):
    found_w, true_w = [], []
    for seed in range(4):
        home = home_of(days=7, interval_s=interval_s, seed=seed, owning=["solar"])
        estimates = split(home[["mains_w"]])
        assert_adds_up(estimates)
        assert "solar_w is an estimate" in split_notes(estimates)[-1]
        assert daily_usage(estimates, UTC)["always_on_w"].notna().all()
        found_w += list(estimates.table["solar_w"])
        true_w += list(home["solar_w"])
    assert np.abs(np.subtract(found_w, true_w)).sum() < 0.3 * sum(true_w)


def test_one_negative_glitch_is_not_taken_for_solar_panels(split):
    home = home_of()[["mains_w"]]
    home.iloc[500] = -900
    assert "solar_w" not in split(home).table


@pytest.mark.parametrize(
    ("read_s", "split_s"), [(10, 60), (120, 300), (900, 900), (1800, 1800), (3600, 3600)]
)
def test_a_file_is_split_no_finer_than_it_was_read(split, read_s, split_s):
    estimates = split(home_of(interval_s=read_s)[["mains_w"]])
    assert (estimates.interval_s, len(estimates.table)) == (split_s, 3 * 86_400 // split_s)
    assert_adds_up(estimates)
    assert "car" in estimates.appliances
    if read_s >= 1800:
        assert "fridge_w" not in estimates.table
        assert "fridge" in split_notes(estimates)[0]


def test_hours_that_start_on_the_half_hour_are_not_blurred(split):
    home = home_of(interval_s=3600)[["mains_w"]].shift(30, freq="min")
    assert split(home).table["mains_w"].to_dict() == home["mains_w"].to_dict()


def test_readings_too_coarse_to_use_are_owned_up_to(split):
    hourly, by_minute = home_of(days=1, interval_s=3600), home_of(days=20)[1440:]
    estimates = split(pd.concat([hourly, by_minute])[["mains_w"]])
    assert estimates.interval_s == 60
    assert "hours of readings are coarser than 60 s" in split_notes(estimates)[0]
    with pytest.raises(InputError, match="more than an hour apart"):
        split(home_of(days=20, interval_s=86_400)[["mains_w"]])


def test_a_coarse_copy_of_the_same_days_does_not_coarsen_a_site(tmp_path):
    site = Site.create(tmp_path / "site", UTC)
    for interval_s in (60, 1800):
        write_csv(home_of(interval_s=interval_s)[["mains_w"]], tmp_path / "home.csv")
        site.store.add(read_meter_file(tmp_path / "home.csv", UTC))
    estimates = disaggregate(site.folder)
    assert (estimates.interval_s, split_notes(estimates)) == (60, [])
    assert disaggregate(site.folder, interval_s=3600).interval_s == 3600
    with pytest.raises(InputError, match="takes one of 60, 300"):
        disaggregate(site.folder, interval_s=61)


def test_a_wandering_clock_does_not_coarsen_a_file(split):
    home = home_of()[["mains_w"]]
    home.index += pd.to_timedelta(np.random.default_rng(0).integers(-8, 9, len(home)), unit="s")
    assert split(home).interval_s == 60


def test_output_to_a_stream_keeps_what_it_already_holds(tmp_path):
    with (tmp_path / "log").open("a") as log:
        print("before", file=log, flush=True)
        write_csv(home_of()[["mains_w"]], Path(f"/dev/fd/{log.fileno()}"))
    assert (tmp_path / "log").read_text().startswith("before\ntimestamp,mains_w\n")


def test_a_ticked_off_appliance_goes_to_other(split, tmp_path):
    before = split(home := home_of(owning=["washer"])[["mains_w"]])
    after = split(home, without=["Fridge, water-heater", "washer_w"])
    site = Site.create(tmp_path / "site", UTC)
    site.store.add(read_meter_file(tmp_path / "home.csv", UTC))
    set_lacking(site, ["fridge", "water_heater", "washer"])
    assert before.table["fridge_w"].any()
    assert not after.table.filter(regex="^(fridge|washer)").any().any()
    assert_adds_up(after)
    pd.testing.assert_frame_equal(disaggregate(site.folder).table, after.table)


def known_split():
    """Two days around a clock change, with a dishwasher that pauses and a gap."""
    times = pd.date_range("2025-03-29", "2025-03-30 22:59", freq="min", tz="UTC", name="timestamp")
    dishwasher_w = np.zeros(len(times))
    dishwasher_w[[*range(100, 130), *range(150, 180), *range(600, 660)]] = 2000
    table = pd.DataFrame({"mains_w": dishwasher_w + 100, "dishwasher_w": dishwasher_w}, times)
    table = table.assign(other_w=100.0, dishwasher_p10_w=0.0)
    table.iloc[1000:1060] = np.nan
    return Estimates(table, 60, Findings())


def test_days_are_the_zones_and_a_gap_adds_no_energy():
    daily = daily_usage(known_split(), ZoneInfo("Europe/London"))
    assert daily.to_dict("list") == {
        "hours": [23, 23],
        "mains_kwh": [6.3, 2.3],
        "dishwasher_kwh": [4, 0],
        "other_kwh": [2.3, 2.3],
        "always_on_w": [100, 100],
    }


def test_always_on_ignores_a_power_cut_and_a_day_on_which_the_heating_never_rests():
    times = pd.date_range("2025-01-01", periods=3 * 24, freq="h", tz="UTC", name="timestamp")
    load_w = np.repeat([100.0, 900, 100], 24)
    load_w[5:8] = 0
    table = pd.DataFrame({"mains_w": load_w, "other_w": load_w}, times)
    assert list(daily_usage(Estimates(table, 3600, Findings()), UTC)["always_on_w"]) == [100] * 3


def test_a_pause_does_not_end_a_run():
    found = runs(known_split())
    assert found[["minutes", "kwh"]].to_numpy().tolist() == [[80, 2], [60, 2]]
    assert str(found["end"].iloc[0]) == "2025-03-29 03:00:00+00:00"


def test_a_plan_starts_from_the_shipped_model_and_adds_blank_heads_for_other_names():
    shipped = starting_model(60).variants["shared"]
    weights = starting_weights(default_plan(data={"appliances": ["fridge", "pool_pump"]}))
    assert all(np.array_equal(weights[name], tensor) for name, tensor in shipped.items())
    assert not weights["heads.pool_pump_w.weight"].any()
    coarse = default_plan(data={"appliances": ["car", "pool_pump"], "interval_s": 1800})
    folded = [
        calibration_of(starting_weights(coarse), one).folded for one in coarse.data.appliances
    ]
    assert folded == [0, 1]
    blank = starting_weights(default_plan(model={"pretrained": False}))
    assert not blank["heads.fridge_w.weight"].any()


def test_the_rebuild_makes_a_file_like_the_shipped_one(monkeypatch):
    monkeypatch.setattr(pretraining, "CALIBRATION_HOMES", 1)
    networks = {
        name: pretraining.pretrained(course._replace(steps=3, examples_a_batch=2))
        for name, course in pretraining.COURSES.items()
    }
    shipped = STARTING_MODEL.read_bytes()
    assert shapes_of(from_bytes(pretraining.packed(networks))) == shapes_of(from_bytes(shipped))
    assert networks["fine"]["heads.car_w.weight"].any()
    assert len(shipped) < 2_000_000
