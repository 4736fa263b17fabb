import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wattshed.datasites.readings import LOAD, Readings, grid_edges_s, on_grid, resample
from wattshed.datasites.store import Store
from wattshed.protocol.errors import InputError


def readings(first_s=0, interval_s=60, **columns):
    count = len(columns["mains_w"])
    start_s = first_s + np.arange(count) * float(interval_s)
    arrays = {name: np.array(values, float) for name, values in columns.items()}
    return Readings(start_s, np.full(count, float(interval_s)), arrays)


@given(st.lists(st.integers(1, 4), min_size=1, max_size=6))
def test_steps_of_any_lengths_each_take_their_own_mean(minutes):
    edges_s, mains_w = 60.0 * np.cumsum([0, *minutes]), np.arange(sum(minutes)) * 10.0
    start_s = np.arange(sum(minutes)) * 60.0
    expected = [one.mean() for one in np.split(mains_w, np.cumsum(minutes)[:-1])]
    assert resample(start_s, start_s + 60, mains_w, edges_s) == pytest.approx(expected)


@given(st.integers(0, 999), st.sampled_from([1, 3, 7, 12, 60]))
def test_resampling_conserves_energy(seed, interval_s):
    mains_w = np.random.default_rng(seed).uniform(-1000, 9000, 840 // interval_s)
    grid = on_grid(
        [readings(1.7e9 - 20, interval_s, mains_w=mains_w)], 1.7e9 - 20 + np.arange(15) * 60, []
    )
    assert grid["mains_w"].sum() * 60 == pytest.approx(mains_w.sum() * interval_s, abs=1)


def test_a_step_that_is_mostly_gap_is_unknown_and_coarse_rows_invent_nothing():
    nan = np.nan
    fine = readings(0, 20, mains_w=[30, nan, 60, nan, nan, 90, 0, 0, 0])
    np.testing.assert_array_equal(on_grid([fine], grid_edges_s(0, 180, 60), [])[LOAD], [45, nan, 0])
    coarse = readings(0, 1800, mains_w=[500, 500])
    assert on_grid([coarse], grid_edges_s(0, 3600, 60), [])[LOAD].isna().all()


def test_the_load_includes_what_solar_and_battery_supply():
    home = readings(mains_w=[-500, 100], solar_w=[900, 0], battery_w=[-100, 250])
    assert on_grid([home], grid_edges_s(0, 120, 60), [])[LOAD].tolist() == [300, 350]


def test_overlapping_imports_count_once_and_lose_nothing(tmp_path):
    store = Store(tmp_path)
    first = readings(0, mains_w=[1, 1, 1], fridge_w=[5, 5, 5])
    for part in (first, first, readings(60, mains_w=[2, np.nan, 2])):
        store.add(part)

    grid = store.on_grid(store.span_s(60), 60, ["fridge_w"])
    assert grid["mains_w"].tolist() == [1, 2, 1, 2]
    np.testing.assert_array_equal(grid["fridge_w"], [5, 5, 5, np.nan])
    assert len(list(tmp_path.iterdir())) == 2
    assert store.layout() == (["mains_w", "fridge_w"], 60)


def test_no_reading_outside_a_span_reaches_its_edge_steps(tmp_path):
    store = Store(tmp_path)
    store.add(readings(0, 20, mains_w=[900, 1, 1, 1, 1, 900]))
    assert store.on_grid((20, 100), 60, [])["mains_w"].tolist() == [1, 1]


def test_a_damaged_part_is_named(tmp_path):
    store = Store(tmp_path)
    store.add(readings(mains_w=[1, 2]))
    (part,) = tmp_path.iterdir()
    part.write_bytes(part.read_bytes()[:-20])
    with pytest.raises(InputError, match=part.name):
        store.span_s(60)


def test_a_span_past_the_limit_is_refused():
    with pytest.raises(InputError, match="shorter span"):
        grid_edges_s(0, 9e8, 5)


def test_solar_from_one_file_counts_whichever_file_gives_the_mains(tmp_path):
    store = Store(tmp_path)
    store.add(readings(60, mains_w=[-500, -500], solar_w=[900, np.nan]))
    store.add(readings(0, mains_w=[200, -400, -400]))
    np.testing.assert_array_equal(store.on_grid((0, 180), 60, [])[LOAD], [200, 500, np.nan])
