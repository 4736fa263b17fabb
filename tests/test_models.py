import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import disaggregator_in, first_lesson, mock_series, shaken_weights, tiny_plan

from wattshed.models.appliances import SIMULATED
from wattshed.models.disaggregation.batches import batches
from wattshed.models.disaggregation.calibration import calibrated, calibration_of
from wattshed.models.disaggregation.disaggregator import Disaggregator
from wattshed.models.disaggregation.examples import Series, cut_examples, without_outliers
from wattshed.models.disaggregation.networks import build_network
from wattshed.models.disaggregation.prediction import Distribution
from wattshed.models.disaggregation.recipe import Disaggregation
from wattshed.models.disaggregation.scores import SUMS, TAILS, score_sums, scores_from
from wattshed.models.disaggregation.simulated import SimulatedHomes
from wattshed.models.energy import mean_power_w
from wattshed.models.model_file import ModelFile, Stored, reading_model
from wattshed.models.simulator.households import simulate_home
from wattshed.models.tasks import starting_weights
from wattshed.models.weights import load_weights
from wattshed.protocol.errors import InputError
from wattshed.protocol.tensors import to_bytes
from wattshed.protocol.updates import apply_updates

seeds = st.integers(0, 2**32 - 1)


@given(seeds, st.sampled_from([1.0, 7.0, 60.0]))
def test_mean_power_matches_counting_second_by_second(seed, interval_s):
    rng = np.random.default_rng(seed)
    start, length, watts = rng.integers(0, 400, (3, 12))
    by_second = np.zeros(840)
    for first, seconds, power in zip(start, length, watts, strict=True):
        by_second[first : first + seconds] += power
    found = mean_power_w(start, start + length, watts, np.arange(0, 841, interval_s))
    np.testing.assert_allclose(found, by_second.reshape(len(found), -1).mean(1), atol=1e-6)


@given(seeds, st.sampled_from([10, 60, 1800]))
def test_a_mock_homes_loads_fit_inside_its_mains(seed, interval_s):
    rng = np.random.default_rng(seed)
    home = simulate_home(rng, steps=300, interval_s=interval_s, owning=["pump"])
    assert home.keys() == {*SIMULATED, "pump", "sockets", "load"}
    assert min(load.min() for load in home.values()) >= 0
    load_w, _ = home.pop("load"), home.pop("solar")
    assert (sum(home.values()) <= load_w + 1e-6).all()


@given(seeds)
def test_a_seed_gives_the_same_home_at_any_interval(seed):
    fine, coarse = (
        simulate_home(np.random.default_rng(seed), steps=2 * 86_400 // step_s, interval_s=step_s)
        for step_s in (60, 1800)
    )
    for name in SIMULATED:
        np.testing.assert_allclose(fine[name].reshape(-1, 30).mean(1), coarse[name], 0.1, 0.01)


def test_simulated_homes_differ_in_what_they_own_and_use_as_much_as_real_ones():
    rng = np.random.default_rng(0)
    homes = [simulate_home(rng, steps=14 * 24, interval_s=3600) for _ in range(150)]
    for name in set(SIMULATED) - {"fridge", "lights"}:
        assert 0.05 < np.mean([home[name].max() > 1 for home in homes]) < 0.97, name
    assert 3000 < np.median([home["load"].mean() * 8.766 for home in homes]) < 9000


@given(st.lists(st.integers(1, 300), min_size=1, max_size=4), st.integers(8, 128))
def test_examples_cover_every_step_and_read_only_their_own_date(day_lengths, window_steps):
    dates = np.repeat(
        np.datetime64("2025-01-01") + np.arange(len(day_lengths), dtype="m8[D]"), day_lengths
    )
    steps = np.arange(len(dates), dtype=np.float32)
    examples = cut_examples(Series(steps, steps[:, None], dates), window_steps)
    for window, date in zip(examples.load_w, examples.date, strict=True):
        assert (dates[window[np.isfinite(window)].astype(int)] == date).all()
    assert set(examples.load_w[np.isfinite(examples.load_w)]) == set(steps)


def test_impossible_readings_become_gaps():
    load_w = np.array([500, 2e6, 500, 500, 500, np.nan])
    fridge_w = np.array([100, 100, 65535, -900, -3, 100.0])[:, None]
    clean = without_outliers(Series(load_w, fridge_w, np.zeros(6)), ["fridge"])
    np.testing.assert_array_equal(clean.load_w, [500, np.nan, 500, 500, 500, np.nan])
    np.testing.assert_array_equal(clean.appliance_w[:, 0], [100, np.nan, np.nan, np.nan, 0, np.nan])


def remixed(**training):
    plan = tiny_plan(training={"batch_size": "all"} | training)
    examples = Disaggregation(plan, mock_series(plan, seed=0, without=["washer"]), 0).examples
    rng = np.random.default_rng(0)
    simulated = SimulatedHomes(rng, homes=5, steps=600, interval_s=60)
    load_w, head_w = next(batches(examples, simulated, plan.training.simulated_share, plan, rng))
    for unknown in ("washer", "kettle", "solar"):
        assert np.isnan(head_w[: len(examples), :, SIMULATED.index(unknown)]).all()
    return examples, load_w, head_w


def test_swapping_traces_keeps_the_rest_of_the_load():
    examples, load_w, head_w = remixed(swap_share=1)
    assert np.abs(load_w.sum(1) - examples.load_w.sum(1)).max() > 100
    rest_w = examples.load_w - np.nansum(examples.appliance_w, 2)
    np.testing.assert_allclose(np.sort(load_w - np.nansum(head_w, 2)), np.sort(rest_w), atol=0.01)


def test_simulation_adds_windows_and_other_loads_but_changes_no_real_label():
    examples, load_w, head_w = remixed(swap_share=0, simulated_share=0.5)
    real = len(examples)
    added_w = load_w[:real] - examples.load_w
    assert np.isfinite(head_w[real:]).any(axis=(0, 1)).all()
    assert added_w.min() == 0
    assert 0 < added_w.any(axis=1).mean() < 0.5
    np.testing.assert_array_equal(head_w[:real, :, :5], examples.appliance_w)


@given(seeds, st.floats(0.02, 0.98))
def test_a_quantile_has_that_share_of_the_draws_below_it(seed, share):
    rng = np.random.default_rng(seed)
    running, centre_w, spread_w = rng.uniform(0.01, 1), rng.uniform(10, 900), rng.uniform(5, 200)
    draws_w = rng.laplace(centre_w, spread_w, 40_000).clip(0) * (rng.random(40_000) < running)
    found_w = Distribution(*np.array([[running], [centre_w], [spread_w]])).quantile_w(share)
    assert (draws_w < found_w).mean() - 0.015 < share < (draws_w <= found_w).mean() + 0.015


@given(seeds, st.integers(1, 300), st.sampled_from([9, 64]), st.sampled_from(["deepar", "lstm"]))
def test_estimates_fit_the_load_and_are_unknown_only_where_it_is(seed, steps, window, network):
    plan = tiny_plan(model={"network": network, "window_steps": window})
    rng = np.random.default_rng(seed)
    load_w = np.where(rng.random(steps) < rng.random(), np.nan, rng.uniform(-200, 3000, steps))
    model = Disaggregator.shared(plan, shaken_weights(plan, seed))
    split, known = model.split(load_w, model.appliances), np.isfinite(load_w)
    (low_w, high_w), power_w = split.bands_w[0], split.power_w
    assert np.isnan([low_w[~known], power_w[~known], high_w[~known]]).all()
    assert ((low_w >= 0) & (low_w <= power_w) & (power_w <= high_w))[known].all()
    supplied_w = load_w if split.solar_w is None else load_w + split.solar_w
    assert (power_w.sum(1) <= np.maximum(supplied_w, 0) + 0.01)[known].all()


def test_deepar_is_fed_its_own_estimate_of_the_step_before():
    plan, seen = tiny_plan(), {}
    network = build_network(plan.model, plan.data.appliances)
    load_weights(network, shaken_weights(plan))
    network.heads.register_forward_hook(lambda _, __, outputs: seen.update(first=outputs))
    network.feedback.register_forward_hook(lambda _, given, __: seen.update(fed=given[0]))
    network(torch.rand(1, 32) * 100, 60)
    odds, centre, _ = seen["first"]
    assert not seen["fed"][:, 0].any()
    torch.testing.assert_close(seen["fed"][:, 1:], (odds.sigmoid() * centre)[:, :-1])


def test_the_test_days_touch_neither_training_nor_validation_nor_the_own_model():
    plan = tiny_plan()
    series = mock_series(plan, seed=0)
    start = shaken_weights(plan)

    def all_but_test_scores():
        home = Disaggregation(plan, series, 0)
        own = home.finish(start).model
        sums = home.validation_sums(start).tolist()
        return (
            to_bytes(home.update(start, first_lesson(home), 1)),
            sums,
            [*map(to_bytes, own.variants.values())],
        )

    before = all_but_test_scores()
    test_from = round(0.7 * len(series))
    series.load_w[test_from:] += 500
    series.appliance_w[test_from:] += 50
    assert all_but_test_scores() == before
    series.load_w[test_from - 1] += 500
    series.appliance_w[test_from - 1] += 50
    assert all_but_test_scores() != before


@pytest.mark.parametrize("model", [{}, {"cell": "gru"}, {"network": "lstm"}])
def test_each_network_learns_to_beat_always_off(model):
    plan = tiny_plan(
        model={"width": 16} | model,
        training={
            "local_steps": 250,
            "batch_size": 8,
            "learning_rate": 0.01,
            "fine_tune_steps": 50,
        },
    )
    home = Disaggregation(plan, mock_series(plan, seed=3, days=14, without=["lights"]), 0)
    start = starting_weights(plan)
    outcome = home.finish(apply_updates(start, home.update(start, first_lesson(home), 1)))
    assert scores_from(outcome.test_sums["fine_tuned"], plan.data.appliances).error < 0.85
    assert outcome.model.findings().untrained == ["lights"]


def test_scores_follow_their_usual_definitions_and_pool_by_adding():
    estimate_w = np.array([[100.0], [100], [100], [0], [0], [np.nan], [100]])
    true_w = np.array([[120.0], [0], [0], [80], [0], [100], [np.nan]])
    truth, band_w = Series(true_w[:, 0], true_w, np.array([0, 0, 1, 1, 1, 1, 1])), [0.9, 1.2]
    parts = [
        score_sums(estimate_w[p], truth[p], ["fridge"], np.multiply.outer(band_w, estimate_w[p]))
        for p in (slice(2), slice(2, 7))
    ]
    scores = scores_from(sum(parts), ["fridge"])
    assert scores.mean.model_dump() == pytest.approx(
        {
            "mae_w": 60,
            "always_off_mae_w": 40,
            "trivial_mae_w": 40,
            "rmse_w": (26_800 / 5) ** 0.5,
            "daily_error_kwh": (80 + 20) / 5 * 24 / 1000,
            "precision": 1 / 3,
            "recall": 1 / 2,
            "f1": 0.4,
            "in_band": 1 / 3,
        }
    )
    assert scores.error == 1.5


def test_a_steady_guess_is_the_trivial_baseline_of_a_steady_appliance():
    true_w = np.array([[60.0], [80], [70], [70]])
    sums = score_sums(true_w * 0, Series(true_w[:, 0], true_w, np.zeros(4)), ["fridge"])
    assert scores_from(sums, ["fridge"]).mean.trivial_mae_w == 5


def validation(*, steps_on, error_w, in_band):
    sums = dict.fromkeys(SUMS, 0) | {"hits": steps_on, "error_w": error_w, "trivial_error_w": 100}
    return np.array([*sums.values(), *(np.array(in_band) * steps_on)])[:, None]


@pytest.mark.parametrize(
    ("interval_s", "steps_on", "error_w", "folded"),
    [(900, 500, 50, 0), (900, 500, 99, 1), (60, 500, 200, 0), (900, 3, 200, 0)],
)
def test_only_a_coarse_and_well_measured_failure_folds(interval_s, steps_on, error_w, folded):
    sums = validation(steps_on=steps_on, error_w=error_w, in_band=np.ones(len(TAILS)))
    weights = calibrated(starting_weights(tiny_plan()), sums, ["fridge"], interval_s)
    assert calibration_of(weights, "fridge").folded == folded


def test_validation_widens_a_band_until_it_holds_eight_steps_in_ten():
    sums = validation(steps_on=500, error_w=0, in_band=[0.3, 0.4, 0.5, 0.7, 0.8, 0.9, 1])
    weights = calibrated(starting_weights(tiny_plan()), sums, ["fridge"], 60)
    assert calibration_of(weights, "fridge").tail == pytest.approx(TAILS[4])


def test_a_model_file_reads_back_whole_or_not_at_all(tmp_path):
    plan, path = tiny_plan(data={"appliances": ["type", "heat_pump"]}), tmp_path / "model"
    model = Disaggregator.shared(plan, shaken_weights(plan))
    ModelFile("disaggregate", [model.stored()]).save(path)
    load_w = np.linspace(0, 3000, 100)
    again, before = (one.split(load_w, one.appliances) for one in (disaggregator_in(path), model))
    np.testing.assert_array_equal(again.power_w, before.power_w)

    whole = path.read_bytes()
    for damaged in (whole[:-5], b"", to_bytes({"x": np.ones(2)}), whole[:-4] + b"\xff" * 4):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="damaged"), reading_model(path):
            disaggregator_in(path)


@pytest.mark.parametrize("name", ["a,b", "=1+1", "other", "Fridge", "fridge_p10"])
def test_a_model_file_cannot_name_a_column_that_a_plan_could_not(name):
    stored = Disaggregator.shared(plan := tiny_plan(), shaken_weights(plan)).stored()
    description = stored.description | {"variant_by_appliance": {name: "shared"}}
    extra = {
        key.replace("fridge", name): one for key, one in stored.tensors.items() if "fridge" in key
    }
    with pytest.raises(ValueError, match=r"name a sub-meter|Fridge"):
        Disaggregator.from_stored(Stored(description, stored.tensors | extra))


def test_each_metered_appliance_keeps_the_variant_that_validates_best():
    plan = tiny_plan(training={"fine_tune_steps": 30, "learning_rate": 0.02})
    home = Disaggregation(plan, mock_series(plan, seed=0, without=["lights"]), 0)
    outcome = home.finish(shaken_weights(plan))
    variants, chosen = outcome.model.variants, outcome.model.findings().variants
    assert outcome.test_sums.keys() == {"local", "shared", "fine_tuned", "kept"}
    assert chosen.pop("lights") == "shared"
    errors_w = {name: home.validation_sums(one)[1] for name, one in variants.items()}
    for column, variant in enumerate(chosen.values()):
        assert errors_w[variant][column] == min(one[column] for one in errors_w.values())


def test_a_homes_standby_is_in_its_own_model_and_not_in_the_shared_one():
    plan = tiny_plan()
    series = mock_series(plan, seed=0)
    series.appliance_w[:, 3] += 4
    home, start = Disaggregation(plan, series, 0), starting_weights(plan)
    shared = apply_updates(start, home.update(start, first_lesson(home), 1))
    assert calibration_of(shared, "microwave").standby_w == 0
    own = home.finish(shared).model
    assert np.median(own.split(series.load_w, ["microwave"]).power_w[:, 3]) == pytest.approx(4)
