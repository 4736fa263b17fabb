import numpy as np
import pytest
from support import UTC, private_plan, private_readings

from wattshed.lab.audit.attacks import CANARIES, CONFIDENCE
from wattshed.lab.audit.bounds import area_under_curve, bound_from, epsilon_lower_bound
from wattshed.lab.audit.membership import Guesses, Trial, canary_home
from wattshed.lab.audit.reconstruction import Reconstruction
from wattshed.lab.audit.target import Home
from wattshed.models.private import dp_sgd
from wattshed.protocol.guarantee import training_days

HOURLY = {"model": {"width": 48}, "data": {"interval_s": 3600}}


@pytest.fixture(
    scope="module", params=[{"task": "forecast"}, HOURLY], ids=["forecast", "disaggregate"]
)
def canaries(request):
    plan = private_plan(**request.param)
    return Trial(plan, *canary_home(plan, CANARIES, np.random.default_rng(0)))


def bound_at_a_claim_of_1(canaries):
    guesses = canaries.run(1, np.random.default_rng(1))
    assert (len(guesses.truths), CONFIDENCE) == (2000, 0.999)
    return epsilon_lower_bound(guesses, 1e-5, CONFIDENCE)


def test_the_canaries_bound_stays_below_the_claim(canaries):
    assert bound_at_a_claim_of_1(canaries) < 1


def test_the_canaries_bound_passes_the_claim_once_the_noise_is_removed(canaries, monkeypatch):
    monkeypatch.setattr(dp_sgd, "noised", lambda values, sigma: values)
    assert bound_at_a_claim_of_1(canaries) > 1


@pytest.mark.parametrize(
    ("right", "guesses", "canaries", "delta", "bound"),
    [
        (75, 100, 100, 0, 0.702),
        (75, 100, 100, 1e-4, 0.699),
        (75, 100, 1000, 1e-4, 0.673),
        (50, 100, 100, 0, 0),
    ],
)
def test_the_bound_is_that_of_the_papers_worked_examples(right, guesses, canaries, delta, bound):
    assert bound_from(right, guesses, canaries, delta, 0.05) == pytest.approx(bound, abs=1e-3)


def test_guesses_that_know_nothing_prove_nothing():
    rng = np.random.default_rng(0)
    tries = [Guesses(rng.normal(size=2000), rng.random(2000) < 0.5) for _ in range(20)]
    assert {epsilon_lower_bound(one, 1e-5, CONFIDENCE) for one in tries} == {0}
    assert np.mean(list(map(area_under_curve, tries))) == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("task", ["disaggregate", "forecast"])
def test_reconstruction_succeeds_on_an_unprotected_update_and_fails_on_a_private_one(task):
    plan = private_plan(task=task)
    readings = private_readings(plan)
    attack = Reconstruction(plan, [(Home([readings], UTC), training_days(plan))])
    exposed, private = attack.run(None), attack.run(8)
    hourly_w = readings.columns["mains_w"].reshape(-1, 3600 // plan.data.interval_s).mean(1)
    np.testing.assert_allclose(exposed.rebuilt_w, hourly_w[48:][: len(exposed.rebuilt_w)], atol=2)
    assert (exposed.verdict, private.verdict) == ("succeeds", "fails")
