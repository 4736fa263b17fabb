"""The forecasting networks, their inputs and their bands."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from statsmodels.tsa.seasonal import STL
from support import first_lesson, forecast_plan

from wattshed.models.curves import curves_of
from wattshed.models.forecasting import pretraining
from wattshed.models.forecasting.forecaster import Forecaster
from wattshed.models.forecasting.group import PAST_DAYS, group_total_w, home_share
from wattshed.models.forecasting.history import History, weekdays, windows
from wattshed.models.forecasting.one_step import StlLSTM
from wattshed.models.forecasting.recipe import Forecasting
from wattshed.models.forecasting.scores import baselines_w, score_sums, scores_from
from wattshed.models.forecasting.views import views_at, with_clock_changes
from wattshed.models.schedule import Schedule
from wattshed.models.simulator.buildings import BUILDINGS
from wattshed.models.simulator.weather import simulate_weather
from wattshed.models.tasks import starting_weights
from wattshed.protocol.tensors import shapes_of, to_bytes
from wattshed.protocol.updates import apply_updates

MONDAY = int(np.datetime64("2025-03-03").astype(int))
NETWORKS = ["lstm", "stl-lstm", "deepar"]
seeds = st.integers(0, 2**16)


def building(seed, kind="business", days=42, weather=False):
    rng = np.random.default_rng([7, seed])  # not a stream that the starting model trained on
    outdoor_c = simulate_weather(rng, days + 5, 0)
    demand_w = BUILDINGS[kind](rng, weekdays(MONDAY + np.arange(days)), outdoor_c[: days * 24])
    indoors = rng.normal(20, 2, (2, days * 24))
    return History(MONDAY * 24, demand_w, indoors, np.empty(0), outdoor_c if weather else None)


def forecaster(network="lstm"):
    plan = forecast_plan(model={"network": network, "view_weeks": 4})
    return Forecaster.of(plan, starting_weights(plan))


def changed_from(history, hour, rng):
    demand_w, indoors = history.demand_w.copy(), history.indoors.copy()
    demand_w[hour:] = rng.choice([-5e4, 9e5, np.nan], len(history) - hour)
    indoors[:, hour:] += 30
    return replace(history, demand_w=demand_w, indoors=indoors)


@pytest.mark.parametrize("network", NETWORKS)
@settings(max_examples=4)
@given(seeds, st.integers(300, 480), st.booleans())
def test_no_reading_after_an_hour_moves_a_feature_scale_forecast_or_band_up_to_it(
    network, seed, hour, weather
):
    history, model = building(seed, days=21, weather=weather), forecaster(network)
    origins = np.arange(hour - 30, hour + 10)

    def up_to_the_hour(seen):
        views, scale = views_at(seen, origins, model.network.view_hours)
        parts = [*views._replace(future=views.hour), *scale, *model.forecast(seen, origins, 3)]
        return [np.asarray(part)[origins <= hour].tobytes() for part in parts]

    rng, before = np.random.default_rng(seed), up_to_the_hour(history)
    assert up_to_the_hour(changed_from(history, hour, rng)) == before
    assert up_to_the_hour(changed_from(history, hour - 1, rng)) != before


@pytest.mark.parametrize("clustering", [{"method": "clustered"}, {"method": "adaptive"}])
def test_test_days_move_no_update_curve_validation_or_own_model(clustering):
    days = {"first_day": "2025-03-03", "first_test_day": "2025-03-24", "last_day": "2025-04-13"}
    plan, history = forecast_plan(data=days, clustering=clustering), building(0)
    start, rng = starting_weights(plan), np.random.default_rng(0)

    def all_but_test_scores(seen):
        home = Forecasting(plan, seen, 0)
        curves = curves_of(home.training, plan)
        lesson = Schedule(plan, home.example_dates, curves.known).lesson(1)
        parts = {"curves": curves.values, "validation": home.validation_sums(start)}
        return [*map(to_bytes, (parts, home.update(start, lesson, 1), home.fine_tuned(start)))]

    before = all_but_test_scores(history)
    assert all_but_test_scores(changed_from(history, 21 * 24, rng)) == before
    assert all_but_test_scores(changed_from(history, 20 * 24, rng)) != before


def test_the_papers_network_has_its_layers_and_the_inputs_of_causal_stl():
    network, history, origin = StlLSTM(), building(1), 24 * 14 + 3  # a Monday, at 03:00
    history = replace(history, holidays=np.array([MONDAY + 14]))
    assert (network.recurrence.num_layers, network.recurrence.hidden_size) == (3, 10)
    assert [getattr(layer, "out_features", "relu") for layer in network.dense] == [
        *(10, "relu", 10, "relu", 1)
    ]
    views = views_at(history, np.array([origin]), network.view_hours)[0]
    series = torch.cat([views.demand[:, None], views.indoors], 1)
    (inputs,) = network.inputs(series, views, 0).numpy()

    assert inputs.shape == (10, 19)
    for step, row in enumerate(inputs):
        end = network.view_hours - 9 + step
        fits = [STL(one[end - 168 : end], period=24).fit() for one in series[0].numpy()]
        expected = [(fit.trend[-1], fit.seasonal[-1], fit.resid[-1]) for fit in fits]
        np.testing.assert_allclose(row[:9], np.ravel(expected), atol=1e-5)
    np.testing.assert_allclose(inputs[:, 9] * 12, 3)
    np.testing.assert_allclose(inputs[:, 10] * 24, [18, 19, 20, 21, 22, 23, 24, 1, 2, 3], rtol=1e-6)
    assert inputs[:, 11:].argmax(1).tolist() == [6] * 7 + [7] * 3


@pytest.mark.parametrize("network", NETWORKS)
def test_each_network_learns_from_nothing_to_beat_the_last_hour(network):
    training = {"rounds": 1, "local_steps": 200, "batch_size": 32, "learning_rate": 0.01}
    model = {"network": network, "view_weeks": 3, "pretrained": False}
    plan = forecast_plan(model=model, training=training)
    home, start = Forecasting(plan, building(2), 0), starting_weights(plan)
    trained = apply_updates(start, home.update(start, first_lesson(home), 1))
    mse = {n: scores_from(sums).next_hour.mse for n, sums in home.test_sums(start, trained).items()}
    assert mse["fine_tuned"] < 0.9 * min(mse["last_hour"], mse["shared"])


@pytest.mark.parametrize("network", NETWORKS)
def test_a_study_scores_the_day_ahead_that_an_owner_would_be_given(network):
    plan, history = forecast_plan(model={"network": network}), building(3)
    history.demand_w[35 * 24 - 3 : 35 * 24 + 2] = np.nan
    home, weights = Forecasting(plan, history, 0), starting_weights(plan)
    midnights = home.test[home.test % 24 == 0]
    mean_w, p10_w, p90_w = Forecaster.of(plan, weights).forecast(history, midnights, 24)
    true_w = windows(history.demand_w, midnights, 24)
    read = np.isfinite(true_w)
    scored = scores_from(home.shared_sums(weights)).day_ahead
    assert scored.mae_w == pytest.approx(np.abs(mean_w - true_w)[read].mean(), rel=1e-5)
    assert scored.coverage == pytest.approx(((p10_w <= true_w) & (true_w <= p90_w))[read].mean())


@pytest.mark.parametrize("lead", [0, 23, 95])
def test_the_starting_model_beats_the_baselines_with_a_band_that_holds_eight_in_ten(lead):
    shares, covered, origins = [], [], np.arange(35 * 24, 66 * 24, 7)
    for seed, kind in enumerate([*BUILDINGS] * 2):
        history = building(seed, kind, days=70)
        found = [part[:, lead] for part in forecaster().forecast(history, origins, lead + 1)]
        true_w = history.demand_w[origins + lead]
        simple_w = [one[:, lead % 24] for one in baselines_w(history, origins, 24).values()]
        errors = [np.square(one - true_w).mean() for one in (found[0], *simple_w)]
        shares.append(errors[0] / min(errors[1:]))
        covered.append((found[1] <= true_w) & (true_w <= found[2]))
    assert np.mean(shares) < 0.9
    assert 0.76 < np.mean(covered) < 0.84


@pytest.mark.parametrize("network", NETWORKS)
@settings(max_examples=12)
@given(seeds, st.sampled_from([0, 1e-3, 1, 1e3]), st.floats(0, 0.7), st.booleans())
def test_any_series_gets_a_finite_ordered_band(network, seed, size, gap_share, exports):
    rng, history = np.random.default_rng(seed), building(seed, "home", days=12, weather=True)
    demand_w = (history.demand_w - 900) * size if exports else np.abs(history.demand_w) * size
    demand_w[rng.random(len(demand_w)) < gap_share] = np.nan
    demand_w[rng.integers(100)] = 1e8
    history = replace(history, demand_w=demand_w)
    mean_w, p10_w, p90_w = forecaster(network).forecast(history, np.array([len(history)]), 30)
    assert np.isfinite([mean_w, p10_w, p90_w]).all()
    assert ((p10_w <= mean_w) & (mean_w < p90_w)).all()
    assert exports or p10_w.min() >= 0


def test_the_band_widens_in_a_long_gap():
    history, model = building(3), forecaster()
    widths = []
    for gap in (0, 14 * 24):
        _, p10_w, p90_w = model.forecast(history.until(28 * 24), np.array([28 * 24 + gap]), 1)
        widths.append(p90_w - p10_w)
    assert widths[1] > widths[0]


def test_a_holiday_is_forecast_like_a_sunday():
    hours = np.arange(28 * 24)
    at_work = (hours // 24 % 7 < 5) & (np.abs(hours % 24 - 13) < 5)
    demand_w = (1000 + 9000 * at_work) * np.random.default_rng(0).normal(1, 0.05, len(hours))
    history = History(MONDAY * 24, demand_w, np.empty((2, 0)), np.empty(0))
    noon_w = [
        forecaster().forecast(seen, np.array([len(hours)]), 24).mean_w[0, 12]
        for seen in (history, replace(history, holidays=np.array([MONDAY + 28])))
    ]
    assert noon_w[1] < 4000 < 9000 < noon_w[0]


def error_with_weather(seed, heating_w):
    """As a share of the error without."""
    history, origins = building(seed, days=60, weather=True), np.arange(30, 59) * 24
    demand_w = history.demand_w / history.demand_w.std() * 3000
    demand_w = demand_w + heating_w * np.maximum(16 - history.outdoor_c[: len(history)], 0)
    told = replace(history, demand_w=demand_w)
    errors = [
        np.square(forecaster().forecast(one, origins, 24).mean_w - windows(demand_w, origins, 24))
        for one in (told, replace(told, outdoor_c=None))
    ]
    return errors[0].mean() / errors[1].mean()


def test_weather_helps_heated_buildings_and_does_not_harm_others():
    assert np.mean([error_with_weather(seed, 2000) for seed in range(3)]) < 0.5
    assert np.mean([error_with_weather(seed, 0) for seed in range(6)]) < 1.02


@pytest.mark.parametrize(("together", "absent"), [(0, 0), (1, 0), (0.3, 10)])
def test_the_groups_band_holds_eight_in_ten_however_homes_err_together(together, absent):
    rng, homes, covered = np.random.default_rng(0), 40, []
    for _ in range(150):
        mean_w = rng.gamma(4, 250, (homes, 1, 1)) * np.ones((1 + PAST_DAYS, 24))
        true_w = mean_w + 300 * (
            rng.normal(size=mean_w.shape) + together * rng.normal(size=(33, 1))
        )
        shares = [
            home_share(mean_w[n], 0 * mean_w[n] + 400, true_w[n], np.ones(PAST_DAYS))
            for n in range(absent, homes)
        ]
        total = {name: sum(share[name] for share in shares) for name in shares[0]}
        total_w, reach_w = group_total_w(total, homes - absent, homes)
        covered.append(np.abs(true_w[:, 0].sum(0) - total_w) <= reach_w)
    assert 0.75 < np.mean(covered) < 0.86


def test_scores_follow_their_definitions_and_weigh_sites_alike():
    true_w, usual_w = np.array([10.0, 20, np.nan]), np.zeros(3)
    sites = [
        score_sums(true_w, true_w + 2, usual_w, 2, np.array([True, False, True])),
        score_sums(true_w[:1], true_w[:1] - 9, usual_w[:1], 3, np.array([True])),
    ]
    scores = scores_from(np.stack([sum(sites), 0 * sites[0]], 1))
    expected = {"mse": 5, "rmse_w": (89 / 3) ** 0.5, "mae_w": 13 / 3, "coverage": 2 / 3}
    assert scores.next_hour.model_dump() == pytest.approx(expected)
    assert score_sums(true_w, true_w + 1e6, usual_w, 0.1)[1:3].tolist() == [10, 3]
    assert (scores.day_ahead, scores.error) == (None, pytest.approx((8 / 500 + 0.81) / 2))


@pytest.mark.parametrize("period", ["day", "week", "month"])
def test_adaptive_rounds_take_as_many_steps_as_fixed_ones_each_on_its_own_period(period):
    days = {"first_day": "2025-03-03", "last_day": "2025-04-13"}
    clustering = {"method": "ACFL", "period": period, "passes": 3}
    plan = forecast_plan(
        data=days, clustering=clustering, training={"rounds": 13, "local_steps": 17}
    )
    home = Forecasting(plan, building(0), 0)
    schedule = Schedule(plan, home.example_dates, curves_of(home.training, plan).known)
    lessons = {n: one for n in range(1, plan.most_rounds + 1) if (one := schedule.lesson(n))}
    assert sum(len(one.rates) for one in lessons.values()) == 13 * 17
    for number, lesson in lessons.items():
        first, end = plan.period_edges[plan.period_of(number) :][:2]
        assert all(first <= day < end for day in home.example_dates[lesson.examples].tolist())


def test_pretraining_makes_a_model_like_the_shipped_one():
    made = pretraining.pretrained(steps=2).stored().tensors
    assert shapes_of(made) == shapes_of(starting_weights(forecast_plan()))
    assert all(np.isfinite(tensor).all() for tensor in made.values())


def test_a_made_up_clock_change_moves_older_hours_by_one_and_never_the_latest():
    history = replace(building(0), demand_w=np.arange(42 * 24.0))
    views = views_at(history, np.full(200, 30 * 24), 28 * 24)[0]
    changed = with_clock_changes(views, np.random.default_rng(0))
    moves = ((changed.demand - views.demand) / views.demand.diff()[0, 0]).round()
    assert moves.unique().tolist() == [-1, 0, 1]
    assert not moves[:, -8:].any()
    assert torch.equal(changed.future, views.future)
