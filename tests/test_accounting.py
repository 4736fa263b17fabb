from datetime import date

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from support import private_plan

from wattshed.lab.audit.recomputing import recomputed_epsilon
from wattshed.models.private.noise import noised, unit_sum
from wattshed.protocol.accounting import (
    Charge,
    Days,
    best_guess_share,
    epsilon_of,
    mu_squared_of,
    mu_squared_on,
    stretches,
)
from wattshed.protocol.guarantee import (
    mu_squared_of_all_days,
    scored_days,
    training_days,
    whole_charges,
)

ANY_DAY = Days(date(2025, 1, 1), date(2025, 1, 1))


@settings(max_examples=15)
@given(
    st.lists(st.tuples(st.floats(3, 100), st.integers(1, 60)), min_size=1, max_size=3),
    st.sampled_from([1e-3, 1e-5, 1e-8]),
)
def test_our_epsilon_agrees_with_dp_accountings(releases, delta):
    charges = [Charge(days=ANY_DAY, sensitivity=2, sigma=2 * z, steps=n) for z, n in releases]
    ours = epsilon_of(mu_squared_on(ANY_DAY, charges), delta)
    assert ours == pytest.approx(recomputed_epsilon(charges, ANY_DAY, delta), rel=0.02)


@given(st.floats(0.01, 100), st.floats(1e-12, 1e-3))
def test_a_budget_turns_into_noise_and_back(epsilon, delta):
    assert epsilon_of(mu_squared_of(epsilon, delta), delta) == pytest.approx(epsilon, rel=1e-7)


@pytest.mark.parametrize("task", ["disaggregate", "forecast"])
@pytest.mark.parametrize("method", ["basic", "clustered"])
def test_a_study_spends_just_its_budget_on_training_days_and_on_test_days(task, method):
    plan = private_plan(task=task, clustering={"method": method}, training={"rounds": 7})
    charges = list(whole_charges(plan).values())
    assert stretches(one.days for one in charges) == [training_days(plan), scored_days(plan)]
    for days in (training_days(plan), scored_days(plan)):
        assert recomputed_epsilon(charges, days, 1e-5) == pytest.approx(3, rel=0.02)
    assert epsilon_of(mu_squared_of_all_days(plan), 1e-5) > 3


def test_the_docs_table_of_best_guesses_holds():
    shares = [round(100 * best_guess_share(mu_squared_of(e, 1e-5))) for e in (1, 3, 5, 8)]
    assert shares == [55, 64, 71, 80]


def test_noise_is_gaussian_of_the_size_asked_and_no_seed_repeats_it():
    draws = []
    for _ in range(2):
        np.random.seed(0)
        draws.append(noised(np.full(200_000, 5.0), 3))
    assert stats.kstest(draws[0], stats.norm(5, 3).cdf).pvalue > 1e-9
    assert abs(np.corrcoef(*draws)[0, 1]) < 0.02


@given(st.lists(st.floats(), min_size=3, max_size=3))
def test_no_day_adds_more_than_length_one_to_a_score(day):
    assert np.linalg.norm(unit_sum(np.array([day]))) <= 1 + 1e-8
