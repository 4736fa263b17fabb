import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import disaggregator_in, first_lesson, mock_series, tiny_plan

from wattshed.models.disaggregation.batches import batches, simulated_examples
from wattshed.models.disaggregation.disaggregator import Disaggregator
from wattshed.models.disaggregation.examples import Series, cut_examples, without_outliers
from wattshed.models.disaggregation.networks import build_network, starting_weights
from wattshed.models.disaggregation.prediction import predict
from wattshed.models.disaggregation.recipe import Disaggregation
from wattshed.models.disaggregation.scores import score_sums, scores_from
from wattshed.models.energy import mean_power_w
from wattshed.models.households import simulate_home
from wattshed.models.model_file import ModelFile, reading_model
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
    home = simulate_home(
        np.random.default_rng(seed), steps=300, interval_s=interval_s, also=["pump"]
    )
    mains = home.pop("mains")
    assert "pump" in home
    assert min(load.min() for load in home.values()) >= 0
    assert (sum(home.values()) <= mains + 1e-6).all()


@given(st.lists(st.integers(1, 300), min_size=1, max_size=4), st.integers(8, 128))
def test_examples_cover_every_step_and_read_only_their_own_date(day_lengths, window_steps):
    dates = np.repeat(np.datetime64("2025-01-01") + np.arange(len(day_lengths)), day_lengths)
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
    simulated = simulated_examples(plan, rng) if plan.training.simulated_share else None
    load_w, appliance_w = next(batches(examples, simulated, plan, rng))
    assert np.isnan(appliance_w[..., plan.data.appliances.index("washer")]).all()
    return examples, load_w, appliance_w


def test_swapping_traces_keeps_the_rest_of_the_load():
    examples, load_w, appliance_w = remixed(swap_share=1)
    assert np.abs(load_w - examples.load_w).max() > 100
    rest_w = examples.load_w - np.nansum(examples.appliance_w, 2)
    np.testing.assert_allclose(load_w - np.nansum(appliance_w, 2), rest_w, atol=0.01)


def test_simulation_adds_windows_and_other_loads_but_changes_no_real_label():
    examples, load_w, appliance_w = remixed(swap_share=0, simulated_share=0.5)
    real = len(examples)
    added_w = load_w[:real] - examples.load_w
    assert len(load_w) > real
    assert added_w.min() == 0
    assert 0 < added_w.any(axis=1).mean() < 0.5
    np.testing.assert_array_equal(appliance_w[:real], examples.appliance_w)


@given(seeds, st.integers(1, 300), st.sampled_from([9, 64]), st.sampled_from(["deepar", "lstm"]))
def test_estimates_fit_the_load_and_are_unknown_only_where_it_is(seed, steps, window, network):
    plan, rng = tiny_plan(model={"network": network}), np.random.default_rng(seed)
    load_w = np.where(rng.random(steps) < rng.random(), np.nan, rng.uniform(-200, 3000, steps))
    estimate_w = predict(
        build_network(plan.model, plan.data.appliances, seed), load_w, window, True
    )
    known = np.isfinite(load_w)
    assert np.isnan(estimate_w[~known]).all()
    assert (estimate_w[known] >= 0).all()
    assert (estimate_w[known].sum(1) <= np.maximum(load_w[known], 0) + 0.01).all()


def test_deepar_is_fed_its_own_estimate_of_the_step_before():
    plan = tiny_plan()
    network = build_network(plan.model, plan.data.appliances)
    inputs = []
    network.recurrence.register_forward_hook(lambda _, given, __: inputs.append(given[0][..., 4:]))
    network(torch.rand(1, 20) * 1000)
    masked, fed_back = inputs
    assert not masked.any()
    assert not fed_back[:, 0].any()
    assert (fed_back[:, 1:] > 0).all()


def test_the_test_days_touch_neither_training_nor_validation_nor_the_own_model():
    plan = tiny_plan()
    series = mock_series(plan, seed=0)
    start = {name: tensor + 0.1 for name, tensor in starting_weights(plan).items()}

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
    assert outcome.model.description.variant_by_appliance["lights"] is None


def test_scores_follow_their_usual_definitions_and_pool_by_adding():
    estimate_w = np.array([[100.0], [100], [100], [0], [0], [np.nan], [100]])
    true_w = np.array([[120.0], [0], [0], [80], [0], [100], [np.nan]])
    parts = [score_sums(estimate_w[p], true_w[p], ["fridge"]) for p in (slice(2), slice(2, 7))]
    scores = scores_from(sum(parts), ["fridge"])
    assert scores.mean.model_dump() == pytest.approx(
        {
            "mae_w": 60,
            "always_off_mae_w": 40,
            "rmse_w": (26_800 / 5) ** 0.5,
            "precision": 1 / 3,
            "recall": 1 / 2,
            "f1": 0.4,
        }
    )
    assert scores.error == 1.5


def test_a_model_file_reads_back_whole_or_not_at_all(tmp_path):
    plan, path = tiny_plan(data={"appliances": ["type", "heat_pump"]}), tmp_path / "model"
    model = Disaggregator.shared(
        plan, {name: w + 0.1 for name, w in starting_weights(plan).items()}
    )
    ModelFile("disaggregate", [model.stored()]).save(path)
    load_w = np.linspace(0, 3000, 100)
    np.testing.assert_array_equal(disaggregator_in(path).estimate(load_w), model.estimate(load_w))

    whole = path.read_bytes()
    for damaged in (whole[:-5], b"", to_bytes({"x": np.ones(2)}), whole[:-4] + b"\xff" * 4):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="damaged"), reading_model(path):
            disaggregator_in(path)


def test_fine_tuning_leaves_the_shared_weights_to_appliances_that_the_home_lacks():
    plan = tiny_plan()
    shared = {name: tensor + 0.1 for name, tensor in starting_weights(plan).items()}
    home = Disaggregation(plan, mock_series(plan, seed=0, without=["lights"]), 0)
    chosen = home.finish(shared).model.description.variant_by_appliance
    assert chosen["lights"] == "shared"
    assert "fine_tuned" in chosen.values()
