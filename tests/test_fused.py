"""The compiled kernels, against NumPy and stock PyTorch on generated shapes."""

import os
import platform
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import forecast_plan, shaken_weights, tiny_plan
from torch import nn

from wattshed.models.disaggregation.context import Attention, Convolution, Residuals
from wattshed.models.disaggregation.networks import Network, build_network
from wattshed.models.forecasting.history import History
from wattshed.models.forecasting.recipe import Forecasting
from wattshed.models.fused import compiling
from wattshed.models.fused.multiplying import add_product
from wattshed.models.schedule import Lesson
from wattshed.models.training import Gradients, descend
from wattshed.models.weights import load_weights, seeded, weights_of

FEW, WIDE = st.integers(1, 10), st.integers(1, 70)


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


@settings(max_examples=300)
@given(st.integers(0, 20), st.integers(0, 300), st.integers(0, 130), st.booleans())
def test_a_product_is_right_and_touches_nothing_around_it(height, depth, width, turned):
    around, right = noise(height + 2, width + 2).numpy(), noise(depth, width + 3).numpy()[:, 3:]
    left = noise(depth, height).numpy().T if turned else noise(height, depth).numpy()
    expected = around.copy()
    expected[1:-1, 1:-1] += left @ right
    add_product(around[1:-1, 1:-1], left, right)
    np.testing.assert_allclose(around, expected, atol=2e-4)


@pytest.mark.parametrize("shapes", [((2, 3), (2, 4), (5, 3)), ((2, 3), (3, 4), (4, 3))])
def test_a_product_refuses_shapes_that_do_not_fit(shapes):
    with pytest.raises(ValueError, match="do not fit"):
        add_product(*(np.zeros(shape, np.float32) for shape in shapes))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86 processor")
@pytest.mark.parametrize(("features", "lanes"), [("+avx,+avx2,+fma", 8), ("", 4)])
def test_products_are_right_with_narrower_vectors(features, lanes):
    check = f"""
import itertools, numpy as np
from wattshed.models.fused.multiplying import LANES, add_product
assert LANES == {lanes}
for height, width in itertools.product((1, 4, 9), range(1, 42)):
    left, right = (np.random.rand(*one).astype("f") for one in ((height, 7), (7, width)))
    add_product(total := np.ones((height, width), "f"), left, right)
    assert np.allclose(total, 1 + left @ right)
"""
    processor = {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": features}
    subprocess.run([sys.executable, "-c", check], env=os.environ | processor, check=True)


def assert_as_stock(network, losses, *batch, within=2e-5):
    loss = losses(network, *batch).mean()
    expected = torch.cat([one.flatten() for one in torch.autograd.grad(loss, network.parameters())])
    found_loss, found = Gradients(network).of(losses, batch)
    assert found_loss == pytest.approx(loss.item(), rel=1e-4, abs=1e-5)
    # Not number by number, since rounding can put a unit on the other side of its ReLU's kink.
    assert np.linalg.norm(found - expected.numpy()) <= within * expected.norm() + 1e-9


def waves(network, rows):
    found = network(rows)
    return (found[0] if isinstance(found, tuple) else found).sin().mean((1, 2))


@given(WIDE, WIDE, st.integers(1, 3), st.integers(1, 30), FEW, st.sampled_from([1, 30]))
def test_the_lstm_gives_torchs_gradients(inputs, units, layers, steps, rows, scale):
    def build():
        return nn.Sequential(
            Convolution(3, inputs), nn.LSTM(inputs, units, layers, batch_first=True)
        )

    assert_as_stock(seeded(build, 0), waves, scale * noise(rows, steps, 3))


@given(WIDE, st.sampled_from([1, 3, 5]), st.integers(1, 4), st.integers(1, 20), FEW)
def test_convolutions_and_attention_give_torchs_gradients(half, size, dilation, steps, rows):
    def build():
        width = 2 * half
        entry = Convolution(3, 5), Convolution(5, width, size, dilation)
        return nn.Sequential(*entry, Residuals(width, dilation), Attention(width))

    assert_as_stock(seeded(build, 0), waves, noise(rows, steps, 3))


@pytest.mark.parametrize("model", [{}, {"width": 48}, {"network": "lstm"}, {"cell": "gru"}])
@pytest.mark.parametrize("rows", [3, 100])
def test_each_disaggregator_gives_torchs_gradients(model, rows):
    plan = tiny_plan(model=model)
    load_weights(network := build_network(plan.model, plan.data.appliances), shaken_weights(plan))
    load_w, head_w = 300 * noise(rows, 50).exp(), 100 * noise(rows, 50, 12).exp()
    load_w[0, 7:20] = head_w[:, :, 3] = torch.nan
    assert_as_stock(network, lambda *given: Network.losses(*given, 60), load_w, head_w, within=5e-4)


def test_the_papers_network_takes_the_same_steps_as_by_autograd():
    plan, hours = forecast_plan(model={"network": "stl-lstm"}, training={"batch_size": 70}), 900
    demand_w, indoors = noise(hours).exp().numpy(), noise(2, hours).numpy()
    demand_w[300:320] = np.nan
    recipe = Forecasting(plan, History(480_000, 1000 * demand_w, indoors, np.empty(0)), 0)
    lesson, found = Lesson(np.arange(len(recipe.examples)), [0.01] * 5), []
    for steps in (recipe._train_stl, recipe._train_by_autograd):
        load_weights(recipe.network, shaken_weights(plan))
        found.append((steps(lesson, np.random.default_rng(0)), weights_of(recipe.network)))
    assert found[0][0] == pytest.approx(found[1][0], rel=1e-5)
    torch.testing.assert_close(found[0][1], found[1][1], rtol=0, atol=1e-4)


@pytest.mark.parametrize("scale", [1e-3, 10])
def test_adam_is_torchs_after_clipping(scale):
    gradients, rates = scale * noise(20, 37), np.linspace(0.1, 0.01, 20).tolist()
    weights, optimizer = np.zeros(37, np.float32), torch.optim.Adam([stock := torch.zeros(37)])
    descend(weights, lambda one: (0, one), gradients.numpy(), rates)
    for gradient, rate in zip(gradients, rates, strict=True):
        stock.grad, optimizer.param_groups[0]["lr"] = gradient.clone(), rate
        nn.utils.clip_grad_norm_([stock], 1)
        optimizer.step()
    np.testing.assert_allclose(weights, stock, atol=1e-5)


@pytest.mark.parametrize("damaged", ["*.nbi", "*.nbc"])
def test_a_damaged_cache_is_written_again(tmp_path, monkeypatch, damaged):
    monkeypatch.setattr(compiling, "CACHE_FOLDER", tmp_path)

    def doubled(number):
        return 2 * number

    assert compiling.compiled(doubled)(1) == 2
    (path,) = tmp_path.rglob(damaged)
    path.write_bytes(b"")
    assert compiling.compiled(doubled)(2) == 4
    assert (cached := compiling.compiled(doubled))(3) == 6
    assert cached.stats.cache_hits


def test_the_cache_is_its_users_alone_or_not_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    assert compiling.cache_folder().stat().st_mode & 0o077 == 0
    monkeypatch.setattr(os, "getuid", lambda: tmp_path.stat().st_uid + 1)
    assert compiling.cache_folder() is None
