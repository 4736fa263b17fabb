import unicodedata

import pytest
from support import ROOT, tiny_plan, write_plan

from wattshed.protocol.errors import InputError
from wattshed.protocol.plan import read_plan
from wattshed.protocol.request import runnable_plan, standard_files


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"none"', "{ epsilon = 3.0 }", "give data.first_day and data.last_day"),
        ('"none"', "{ epsilon = 0 }", "privacy.epsilon should be greater"),
        ('"none"', "{ epsilon = 3, delta = 0.5 }", "privacy.delta should be less"),
        ('"none"', "{ eps = 3 }", "privacy.eps is not a known setting"),
        ('"none"', '{ epsilon = 3 }\noutputs = ["traces"]', "private study cannot have outputs"),
        (
            '"none"',
            '{ epsilon = 3 }\nclustering = { method = "acfl" }',
            "cannot have clustering.method",
        ),
        (
            '"none"',
            "{ epsilon = 3 }\ndata = { first_day = 2025-01-01, last_day = 2025-01-01 }",
            "a day to test on",
        ),
        ('"none"', '{ epsilon = 3 }\ncustom = { code = "a.py" }', "custom code cannot claim"),
        ('"none"', '"none"\ncustom = { code = "../a.py" }', "custom.code"),
        ('"none"', "3.0", 'or "none"'),
        ("quorum = 1", "min_group = 2", "min_group should be greater"),
        ('privacy = "none"', "", "privacy is missing"),
        ('privacy = "none"', 'privacy = "none"\nepsilon = 3', "epsilon is not a known setting"),
        ("rounds = 2", "runds = 2", "training.runds is not a known setting"),
        ("rounds = 2", "rounds = 0", "training.rounds should be greater"),
        ("rounds = 2", "rounds = ", r"not valid TOML.*line \d+"),
        ("rounds = 2", "learning_rate = nan", "finite"),
        ("batch_size = 4", 'batch_size = "most"', 'or "all"'),
        ('purpose = "A test"', 'purpose = " "', "about.purpose is empty"),
        ("width = 4", 'network = "gpt"', "'deepar' or 'lstm'"),
        ("[model]", "[data]\ninterval_s = 7\n[model]", "must divide an hour"),
        ("[model]", '[data]\nappliances = ["a", "A"]\n[model]', "twice"),
        ("[model]", '[data]\nappliances = ["mains"]\n[model]', "sub-meter's column"),
        ("[model]", "[data]\ntest_share = 0.85\n[model]", "too little to train on"),
        ('"disaggregate"', '"predict"', "task should be 'disaggregate' or 'forecast'"),
        ('"disaggregate"', '"forecast"', "simulated_share is not a known setting"),
        ("[model]", '[clustering]\nmethod = "acfl"\n[model]', "give data.first_day and"),
        (
            "[model]",
            "[data]\nlast_day = 2020-01-01\nfirst_test_day = 2021-01-01\n[model]",
            "move it",
        ),
        (
            "[model]",
            "[data]\nfirst_day = 1970-01-01\nlast_day = 2099-01-01\n"
            '[clustering]\nmethod = "adaptive"\n[model]',
            "too many centroids",
        ),
        ("[model]", "x = " + "[" * 20_000, "not valid TOML"),
        ("[model]", "#" * 70_000, "over 64 KB"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_plan_gets_one_line_with_the_cause(tmp_path, old, new, cause):
    path = write_plan(tmp_path / "plan.toml")
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=cause) as refusal:
        read_plan(path)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_plan_reads_the_same_from_any_editor_and_reaches_a_site_unchanged(tmp_path, encoding):
    path = write_plan(tmp_path / "plan.toml", about={"title": "TITLE"})
    text = path.read_text().replace("TITLE", "Énergie für alle").replace("\n", "\r\n")
    path.write_bytes(text.encode(encoding))
    expected = tiny_plan(about={"title": "Énergie für alle"})
    assert runnable_plan(standard_files(read_plan(path))) == expected


def test_every_example_is_a_valid_plan():
    plans = [read_plan(path) for path in (ROOT / "examples").glob("*.toml")]
    assert plans


def test_a_plan_reads_the_same_with_a_macs_line_ends_and_accents(tmp_path):
    path = write_plan(tmp_path / "plan.toml", about={"title": "Zähler"})
    plan = read_plan(path)
    text = path.read_text("utf-8").replace("\\u00e4", "ä").replace("\n", "\r")
    path.write_bytes(unicodedata.normalize("NFD", text).encode())
    assert read_plan(path) == plan


@pytest.mark.parametrize("task", ["forecast", "disaggregate"])
@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_changes_are_rounded_only_where_they_are_all_about_one_size(task, optimizer):
    days = {"first_day": "2024-01-01", "last_day": "2024-03-01", "first_test_day": "2024-02-20"}
    settings = {"task": task, "data": days, "training": {"optimizer": optimizer}}
    assert not tiny_plan(**settings).sends_half_bits
    adaptive = tiny_plan(**settings, clustering={"method": "adaptive"})
    assert adaptive.sends_half_bits == ((task, optimizer) == ("forecast", "adam"))
