import numpy as np
import pytest
import torch
from support import disaggregator_in, first_lesson, mock_series, shaken_weights, tiny_plan

from wattshed.datasites.requests import all_requests
from wattshed.datasites.tasks import participation_in
from wattshed.models.disaggregation.networks import build_network
from wattshed.models.disaggregation.recipe import Disaggregation
from wattshed.models.tasks import starting_weights
from wattshed.models.weights import load_weights
from wattshed.protocol.updates import apply_updates

ONE_STEP = {
    "rounds": 1,
    "local_steps": 1,
    "batch_size": "all",
    "optimizer": "sgd",
    "learning_rate": 0.5,
    "swap_share": 0,
}


def pooled_step(plan, weights, homes):
    """One plain SGD step on the homes' examples together, by autograd alone."""
    network = build_network(plan.model, plan.data.appliances)
    load_weights(network, weights)
    load_w = torch.tensor(np.concat([home.examples.load_w for home in homes]))
    appliance_w = torch.tensor(np.concat([home.examples.appliance_w for home in homes]))
    head_w = torch.full((*load_w.shape, len(network.heads.names)), torch.nan)
    head_w[..., : len(plan.data.appliances)] = appliance_w
    network.losses(load_w, head_w, plan.data.interval_s).mean().backward()
    rate = plan.training.learning_rate
    return {name: (p - rate * p.grad).detach().numpy() for name, p in network.named_parameters()}


def assert_same(weights, expected):
    for name, tensor in expected.items():
        np.testing.assert_allclose(weights[name], tensor, rtol=0, atol=5e-7, err_msg=name)


@pytest.mark.parametrize("model", [{}, {"cell": "gru"}, {"network": "lstm"}])
def test_one_full_batch_step_through_the_datasites_equals_the_pooled_step(federation, model):
    def shorten(path):
        path.write_text("".join(path.read_text().splitlines(keepends=True)[:1500]))

    f = federation(homes=3, edit=shorten, model=model, training=ONE_STEP).approved()
    f.run()
    plan = f.study.submission().plan
    homes = [participation_in(site, all_requests(site)[0]).recipe for site in f.sites]
    start = starting_weights(plan)
    pooled = pooled_step(plan, start, homes)

    assert len(homes[1].examples) > 2 * len(homes[0].examples)
    assert max(np.abs(pooled[name] - start[name]).max() for name in pooled) > 1e-3
    assert_same(disaggregator_in(f.study.model_path).variants["shared"], pooled)


def test_a_home_does_not_dilute_a_head_that_it_cannot_train():
    plan = tiny_plan(training=ONE_STEP)
    lacking = (["washer"], ["washer", "dishwasher"])
    homes = [Disaggregation(plan, mock_series(plan, seed=1, without=w), 0) for w in lacking]
    start = shaken_weights(plan)
    updates = [home.update(start, first_lesson(home), 1) for home in homes]
    averaged = apply_updates(start, {name: sum(u[name] for u in updates) for name in updates[0]})

    expected = pooled_step(plan, start, homes)
    for name, tensor in pooled_step(plan, start, homes[:1]).items():
        if "dishwasher" in name:
            expected[name] = tensor
    assert_same(averaged, expected)
    np.testing.assert_array_equal(averaged["heads.washer_w.bias"], start["heads.washer_w.bias"])


def test_a_head_that_only_the_simulator_taught_counts_for_little():
    plan = tiny_plan(
        data={"appliances": ["fridge", "washer", "pump"]}, training={"simulated_share": 0.5}
    )
    home = Disaggregation(plan, mock_series(plan, seed=1, without=["washer", "pump"]), 0)
    update = home.update(starting_weights(plan), first_lesson(home), 1)
    sizes = [
        update[f"size/heads.{name}_w.weight"] for name in ("fridge", "washer", "solar", "pump")
    ]
    assert sizes == [len(home.examples), 1, 1, 0]
