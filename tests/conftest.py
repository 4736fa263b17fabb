import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from support import Federation, first_lesson, mock_series, tiny_plan, wattshed, write_plan

from wattshed.lab.mock import write_mock_homes
from wattshed.models.disaggregation.recipe import Disaggregation
from wattshed.models.tasks import starting_weights

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=40)
settings.load_profile("seeded")
torch.set_num_threads(1)


@pytest.fixture(scope="session")
def compiled():
    """Kernels compile on first use, which must not count against a short deadline."""
    recipe = Disaggregation(plan := tiny_plan(), mock_series(plan, seed=0), 0)
    recipe.update(starting_weights(plan), first_lesson(recipe), 1)


@pytest.fixture
def federation(tmp_path, compiled):
    """Makes a study and enrolled sites, all on real Syft over a folder relay."""
    return lambda **options: Federation(tmp_path, **options)


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    """A folder with `plan.toml`, `data`, and the finished simulation of them in `out`."""
    root = tmp_path_factory.mktemp("simulated")
    write_mock_homes(root / "data", homes=3, days=3, mains_only=1)
    (root / "data" / "README.md").write_text("Not a home.")
    about = {"title": "![title](http://example.invalid/x) <b>as text</b>"}
    write_plan(root / "plan.toml", about=about, model={"width": 48})
    done = wattshed("simulate", "plan.toml", "data", "--out", "out", cwd=root)
    assert done.returncode == 0, done.stderr
    return root


@pytest.fixture
def public_data():
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("WATTSHED_DATA", default))
    if not folder.is_dir():
        pytest.skip("WATTSHED_DATA names no folder of public data")
    return folder


def pytest_collection_modifyitems(items):
    """The slowest files first, so that neither process is left to finish one alone."""
    slow = ("test_dashboard", "test_commands", "test_audit", "test_deployment", "test_churn")
    items.sort(key=lambda item: item.path.stem not in slow)
