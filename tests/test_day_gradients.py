"""The fast per-day gradients, against autograd one day at a time and against Opacus's own LSTM."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from opacus import GradSampleModule
from opacus.layers import DPLSTM
from support import NETWORKS, UTC, private_plan, private_readings, shaken_weights
from torch import nn

from wattshed.datasites.days import by_day_of
from wattshed.models.private import dp_sgd
from wattshed.models.private.gradients import DayGradients
from wattshed.models.weights import load_weights, seeded
from wattshed.protocol.guarantee import training_days

SIZES, WIDTHS = st.integers(1, 10), st.integers(1, 70)


def assert_close(found, expected):
    scale = max(one.abs().max() for one in expected) + 1e-12
    side_by_side = torch.cat([one.flatten(1) for one in expected], 1)
    torch.testing.assert_close(
        torch.as_tensor(found) / scale, side_by_side / scale, rtol=0, atol=1e-5
    )


@pytest.mark.filterwarnings("ignore:Full backward hook")
@given(WIDTHS, WIDTHS, st.integers(1, 3), st.integers(1, 12), SIZES, SIZES)
def test_the_lstm_rule_gives_opacuss_own_gradients(inputs, units, layers, steps, days, a_day):
    network = seeded(lambda: nn.Sequential(nn.LSTM(inputs, units, layers, batch_first=True)), steps)
    stock = DPLSTM(inputs, units, layers, batch_first=True)
    stock.load_state_dict(network[0].state_dict())
    rows = torch.randn(days * a_day, steps, inputs, generator=torch.Generator().manual_seed(0))

    def losses(some):
        return some(rows)[0].sin().sum((1, 2))

    losses(GradSampleModule(stock, loss_reduction="sum")).sum().backward()
    names = dict(network[0].named_parameters())
    expected = [getattr(stock, n).grad_sample.unflatten(0, (days, -1)).mean(1) for n in names]
    assert_close(DayGradients(network).of(losses, days), expected)


@pytest.mark.parametrize("network", NETWORKS.values(), ids=NETWORKS)
def test_every_network_gives_each_day_its_own_gradient(network):
    plan = private_plan(**network)
    by_day = by_day_of(plan, [private_readings(plan)], training_days(plan), UTC)
    load_weights(by_day.network, shaken_weights(plan))
    ((days, found),) = by_day.gradients(1)
    trained = [one for one in by_day.network.parameters() if one.requires_grad]
    each = [
        torch.autograd.grad(by_day.losses(by_day.network, range(n, n + 1), 1).mean(), trained)
        for n in days
    ]
    expected = list(map(torch.stack, zip(*each, strict=True)))
    assert all(one[-1].any() for one in expected[:2])
    assert_close(found, expected)


def test_a_day_is_clipped_in_the_widest_network_too(monkeypatch):
    plan = private_plan(data={"interval_s": 3600}, model={"width": 256}, dp_sgd={"layers": "all"})
    by_day, sums = by_day_of(plan, [private_readings(plan)], training_days(plan), UTC), []
    gradient = torch.randn(1, len(by_day.vector), generator=torch.Generator().manual_seed(0))
    monkeypatch.setattr(by_day, "gradients", lambda step: [(range(by_day.days)[-1:], gradient)])
    monkeypatch.setattr(dp_sgd, "noised", lambda values, _: sums.append(values.copy()) or values)
    by_day.update(shaken_weights(plan), 1)
    length = torch.from_numpy(np.concat(sums)).double().norm()
    assert length == pytest.approx(plan.dp_sgd.clip, rel=2e-6)
