"""Private studies through real sites: what leaves, the ledger, and receipts."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from support import PRIVATE, ROOT, UTC, Federation, request_at, write_hourly, write_plan

from wattshed.datasites import consent, ledger
from wattshed.datasites.explanation import explain
from wattshed.datasites.jobs import sync_jobs
from wattshed.datasites.readers import read_meter_file
from wattshed.datasites.readings import Readings
from wattshed.datasites.requests import all_requests
from wattshed.datasites.results import latest_finished
from wattshed.datasites.runner import Runner
from wattshed.datasites.statement import statement_of
from wattshed.datasites.tasks.private import PrivatePart
from wattshed.lab.audit.evidence import Evidence
from wattshed.lab.audit.verifying import verify
from wattshed.models.forecasting.recipe import Forecasting
from wattshed.models.tasks import starting_weights
from wattshed.orchestrator.advice import sites_to_gain, warning_for
from wattshed.orchestrator.exchange import Exchange
from wattshed.orchestrator.requests import submit
from wattshed.orchestrator.study import Study
from wattshed.protocol.errors import InputError
from wattshed.protocol.guarantee import charges_of
from wattshed.protocol.plan import read_plan
from wattshed.protocol.tensors import shapes_of, to_bytes

FORECAST = PRIVATE | {"task": "forecast"}
CHANGE = "change/output.weight"


def study_in(root, peaks=(12,), **plan):
    files = [write_hourly(root / "data" / f"home_{n}.csv", peak) for n, peak in enumerate(peaks)]
    return Federation(root, files=files, **FORECAST | plan)


def spent(site):
    return [round(one.spent_epsilon, 2) for one in statement_of(site).balance]


def promised(site):
    return [round(one.promised_epsilon, 2) for one in statement_of(site).balance]


def ask_again(f, name, analyst=None, **plan):
    """Another study, and with `analyst` another analyst. Returns the site's request."""
    text = write_plan(f.root / "next.toml", **FORECAST | plan).read_text()
    study = Study.create(f.root / (analyst or "") / name, text, analyst_name=analyst)
    if analyst:
        f.site.join(study.analyst.invite()[1])
    submit(study)
    sync_jobs(f.site)
    return request_at(f.site)


def test_a_private_study_releases_only_what_is_charged_and_spends_just_its_budget(tmp_path):
    peaks, secure = [13, 13, 13, 20, 20, 20], {"secure_sum": True}
    f = study_in(
        tmp_path,
        peaks,
        privacy={"epsilon": 100},
        clustering={"method": "clustered"},
        federation=secure,
    )
    for site in f.sites:
        ledger.set_cap(site, 100)
    results = f.approved().run()

    assert [results.clusters[f"home_{n}"] == results.clusters["home_0"] for n in range(6)] == [
        True
    ] * 3 + [False] * 3
    assert [(one.sites_answered, one.loss, one.validation_error) for one in results.rounds] == [
        (6, None, None)
    ] * 2
    assert (results.scores, len(results.scored)) == ({}, 6)
    assert 0 < results.one_score.doubt < 0.3
    assert latest_finished(f.site, "forecast")[1].results().scores["fine_tuned"].next_hour.mse > 0
    receipts = [link.receipt() for link in statement_of(f.site).receipts]
    assert [one.parcel.kind for one in receipts if one.cost != "public"] == [
        "match",
        "train",
        "train",
        "score",
    ]
    assert {one.parcel.kind for one in receipts if one.cost == "public"} == {
        "joining",
        "mock data",
        "decision",
        "opening",
        "finish",
    }
    assert spent(f.site) == promised(f.site) == [100, 100]
    assert not verify(Evidence(list(map(statement_of, f.sites)), [f.study])).all_problems


def test_private_disaggregation_trains_the_metered_heads_and_spares_a_mains_only_home(federation):
    days = {"first_day": "2025-03-03", "first_test_day": "2025-03-05", "last_day": "2025-03-05"}
    data = days | {"validation_share": 0, "appliances": ["fridge", "pump"]}
    f = federation(
        homes=2, mains_only=1, **PRIVATE | {"data": data}, model={"width": 48}
    ).approved()
    assert "Sites with the meters: 1." in warning_for(f.study)
    results, start = f.run(), starting_weights(f.study.submission().plan)
    moved = {n for n, one in f.study.models(2)[0].items() if not np.array_equal(one, start[n])}
    assert moved == {"heads.fridge_w.weight", "heads.fridge_w.bias"}
    assert (results.untrained, results.scored, len(results.sites)) == (["pump"], ["home_1"], 2)
    assert (spent(f.site), spent(f.sites[1])) == ([3, 3], [0])


def test_an_update_holds_noise_of_the_accounted_size_that_no_seed_repeats(tmp_path):
    updates = []
    for name in "ab":
        (tmp_path / name).mkdir()
        f = study_in(tmp_path / name).approved()
        updates.append(f.ask()[1])
    plan = f.study.submission().plan
    expected = charges_of(plan)["train"].sigma / plan.dp_sgd.clip / 9
    gap = updates[0][CHANGE] - updates[1][CHANGE]
    assert gap.std() / 2**0.5 == pytest.approx(expected, rel=0.15)
    assert {float(one) for name, one in updates[0].items() if "change" not in name} == {1}


def test_a_site_without_readings_on_the_days_answers_like_any_other(tmp_path):
    replies = []
    for name, first_day in (("there", "2025-03-03"), ("absent", "2020-01-01")):
        (tmp_path / name).mkdir()
        files = [write_hourly(tmp_path / name / "data" / "home.csv", 12, first_day)]
        f = Federation(tmp_path / name, files=files, **FORECAST)
        consent.add_rule(f.site, f.site.enrolments()[0], accept_no_privacy=False, days=1)
        weights = starting_weights(f.submitted().study.submission().plan)
        asked = [f.ask(), f.ask("finish"), f.ask("score", weights)]
        replies.append([(header.refusal, shapes_of(tensors)) for header, tensors in asked])
        assert spent(f.site)[1] == 3
    assert replies[0] == replies[1]
    assert {refusal for refusal, _ in replies[0]} == {None}


def test_a_site_that_misses_the_choice_of_clusters_still_trains(tmp_path, monkeypatch):
    f, answers = (
        study_in(tmp_path, [12] * 3, clustering={"method": "clustered"}).approved(),
        Exchange.answers,
    )

    def one_reply_is_lost(exchange, questions):
        monkeypatch.setattr(Exchange, "answers", answers)
        return list(answers(exchange, questions))[1:]

    monkeypatch.setattr(Exchange, "answers", one_reply_is_lost)
    assert [one.sites_answered for one in f.run().rounds] == [3, 3]


def test_a_round_that_breaks_off_spoils_no_later_one(tmp_path, monkeypatch):
    f = study_in(tmp_path).approved()
    runner = Runner(f.site)
    monkeypatch.setattr(f, "answer", runner.answer_waiting)
    with monkeypatch.context() as patch:
        patch.setattr(torch.Tensor, "backward", lambda _: 1 / 0)
        assert f.ask()[0].refusal == "failed"
    assert f.ask()[0].refusal is None


def test_later_files_do_not_tell_the_analyst_their_interval(tmp_path):
    f = study_in(tmp_path)
    before, start_s = statement_of(f.site).receipts, 1.75e9 + 7.25 * np.arange(100)
    f.site.store.add(Readings(start_s, np.full(100, 7.25), {"mains_w": np.ones(100)}))
    sync_jobs(f.site)
    assert statement_of(f.site).receipts == before


def test_a_failure_in_fine_tuning_stays_home(tmp_path, monkeypatch):
    monkeypatch.setattr(Forecasting, "fine_tuned", lambda *_: 1 / 0)
    f = study_in(tmp_path).approved()
    assert f.ask("finish")[0].refusal is None
    assert "ZeroDivisionError" in (f.site.folder / "site.log").read_text()
    assert latest_finished(f.site, "forecast")[1].model_path.exists()


@pytest.mark.parametrize(
    "kind", ["validate", "roll_call", "assign", "sums", "traces", "readiness", "score"]
)
def test_a_private_study_gets_no_other_release(tmp_path, kind):
    f = study_in(tmp_path, clustering={"method": "clustered"}).approved()
    assert f.ask(kind, {}, round=int(kind not in ("traces", "score")))[0].refusal == "outside_plan"


def test_a_retry_and_a_second_choice_or_score_cost_nothing_and_draw_nothing_new(tmp_path):
    f = study_in(tmp_path, clustering={"method": "clustered"}).approved()
    weights = starting_weights(f.study.submission().plan)
    weeks = {"periods": np.zeros(1), "counts": np.array([2.0]), "centroids": np.eye(2, 168)}
    others = {name: one + 1 for name, one in weights.items()}
    for kind, question, other, number in (
        ("match", weeks, weeks | {"centroids": -np.eye(2, 168)}, 1),
        ("train", weights, others, 1),
        ("score", weights, others, 0),
    ):
        if kind == "score":
            f.ask("finish")
        first, before = f.ask(kind, question, round=number)[1], spent(f.site)
        assert first and to_bytes(f.ask(kind, question, round=number, attempt=2)[1]) == to_bytes(
            first
        )
        assert f.ask(kind, other, round=number)[0].refusal == "already_answered"
        assert spent(f.site) == before
    assert f.ask("match", weeks, round=2)[0].refusal == "outside_plan"


def test_the_cap_holds_across_studies_analysts_and_imports_and_new_days_bring_new_budget(tmp_path):
    f = study_in(tmp_path).approved()
    f.run()
    consent.approve(f.site, ask_again(f, "second", "Someone else"))
    assert (spent(f.site), promised(f.site)) == ([3, 3], [4.46, 4.46])

    pd.read_csv(f.files[0]).assign(mains_w=5).to_csv(tmp_path / "again.csv", index=False)
    f.site.store.add(read_meter_file(tmp_path / "again.csv", UTC))
    third = ask_again(f, "third")
    assert "comes to ε = 5.6" in explain(f.site, third)["Your budget"]
    with pytest.raises(InputError, match=r"past your cap of 5.*--cap"):
        consent.approve(f.site, third)
    consent.approve(
        f.site, ask_again(f, "later", data={"first_day": "2025-03-17", "last_day": "2025-03-23"})
    )

    consent.revoke(f.site, all_requests(f.site)[1])
    consent.approve(f.site, third)
    assert max(promised(f.site)) == 4.46


def test_a_plans_own_delta_does_not_flatter_its_cost(tmp_path):
    f = study_in(tmp_path, privacy={"epsilon": 4.5, "delta": 1e-3}).submitted()
    assert "ε = 6.13" in explain(f.site, request_at(f.site))["Privacy"]
    with pytest.raises(InputError, match="past your cap"):
        f.approve(f.site)


def test_approvals_at_the_same_moment_cannot_share_one_reservation(tmp_path):
    f = study_in(tmp_path)
    requests = [ask_again(f, f"study-{n}") for n in range(5)]
    with ThreadPoolExecutor(5) as owners:
        tries = [owners.submit(consent.approve, f.site, request) for request in requests]
    assert (
        sorted(type(one.exception()).__name__ for one in tries)
        == ["InputError"] * 3 + ["NoneType"] * 2
    )


def test_a_lower_cap_stops_a_study_even_in_mid_round(tmp_path, monkeypatch):
    f, answer = study_in(tmp_path).approved(), PrivatePart.answer
    assert f.ask()[0].refusal is None
    monkeypatch.setattr(PrivatePart, "answer", lambda *a: ledger.set_cap(f.site, 2.5) or answer(*a))
    assert f.ask(round=2)[0].refusal == "over_budget"
    assert spent(f.site)[0] == 2.03


def test_an_expired_approval_frees_what_it_has_not_spent(tmp_path, monkeypatch):
    f = study_in(tmp_path).approved(days=1)
    f.ask()
    later = time.time() + 86_401
    monkeypatch.setattr(time, "time", lambda: later)
    assert spent(f.site) == promised(f.site) == [2.03]


KILLED = """
import os, pathlib, sys
from wattshed.datasites import release, runner, site
setattr(release, sys.argv[2], lambda *_: os.kill(os.getpid(), 9))
runner.Runner(site.Site(pathlib.Path(sys.argv[1]))).answer_waiting()
"""


@pytest.mark.parametrize(("at", "charged"), [("write_receipt", 0), ("_send", 2.03)])
def test_a_kill_leaves_answer_charge_and_receipt_together_or_none(tmp_path, at, charged):
    f = study_in(tmp_path).approved()
    f.send()
    assert subprocess.run([sys.executable, "-P", "-c", KILLED, f.site.folder, at]).returncode == -9
    assert spent(f.site)[0] == charged
    f.answer()
    assert CHANGE in f.reply()[1]
    assert spent(f.site)[0] == 2.03
    assert not verify(Evidence([statement_of(f.site)])).all_problems


def test_a_rule_approves_private_studies_within_the_cap_and_no_others(tmp_path):
    f = study_in(tmp_path)
    consent.add_rule(f.site, f.site.enrolments()[0], accept_no_privacy=False, days=1)
    states = [
        ask_again(f, name, **plan).state
        for name, plan in (("a", {}), ("b", {"privacy": "none"}), ("c", {}), ("d", {}))
    ]
    assert states == ["approved", "waiting", "approved", "waiting"]


def test_a_study_without_privacy_is_listed_apart_and_never_as_zero(federation):
    f = federation(homes=1).approved()
    f.ask()
    statement = statement_of(f.site)
    assert (statement.balance, statement.unprotected_studies) == ([], [f.study.submission().name])


def test_the_owner_is_told_the_odds_and_that_habits_are_not_hidden(tmp_path):
    f = study_in(tmp_path).submitted()
    facts = explain(f.site, request_at(f.site))
    assert "at most 64 times in 100" in facts["Privacy"]
    assert "does not hide habits" in facts["Privacy"]
    assert "There is no secure sum" in facts["What will leave"]
    assert json.loads(request_at(f.site).files["plan.json"])["dp_sgd"]["context_days"] == 2


def test_a_study_too_small_to_gain_is_warned_of_and_barely_moves(tmp_path):
    f = study_in(tmp_path).approved()
    assert "too small to gain" in warning_for(f.study)
    f.run()
    start = starting_weights(f.study.submission().plan)["output.weight"]
    assert 0 < np.abs(f.study.models(2)[0]["output.weight"] - start).max() < 1e-3
    assert sites_to_gain(read_plan(ROOT / "examples" / "citylearn-private.toml")) < 36


@pytest.mark.parametrize("plan", [{"task": "forecast", "model": {"network": "stl-lstm"}}, {}])
def test_a_network_that_private_rounds_cannot_teach_is_warned_of(federation, plan):
    assert "hundreds of steps" in warning_for(
        federation(homes=1, **PRIVATE | plan).submitted().study
    )
