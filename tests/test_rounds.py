import time

import numpy as np
import pandas as pd
import pytest
from support import UTC, disaggregator_in, request_at, running, until, write_plan

from wattshed.datasites import consent
from wattshed.datasites.disaggregate import disaggregate
from wattshed.datasites.jobs import sync_jobs
from wattshed.datasites.participation import Participation
from wattshed.datasites.release import released_losses
from wattshed.datasites.results import latest_finished
from wattshed.datasites.runner import Runner
from wattshed.lab import hosting, simulation
from wattshed.lab.mock import write_mock_homes
from wattshed.models.disaggregation.calibration import calibration_of
from wattshed.models.tasks import starting_weights
from wattshed.orchestrator import rounds
from wattshed.orchestrator.exchange import Exchange
from wattshed.orchestrator.running import run_study
from wattshed.protocol.errors import InputError
from wattshed.protocol.mailbox import Mailbox
from wattshed.protocol.messages import pack, unpack
from wattshed.protocol.tensors import to_bytes

BIAS = "change/feedback.bias"


def model_of(f):
    return disaggregator_in(f.study.model_path).variants["shared"]


def answered(results):
    return [one.sites_answered for one in results.rounds]


def tamper(monkeypatch, site, change):
    """Make a site send `change(header, tensors)`, a list of messages, for its first update."""
    send = Mailbox.send

    def tampering(mailbox, recipient, box, message, serial=None):
        if mailbox.address == site.identity.address and box.startswith("replies"):
            header, tensors = unpack(message)
            if (header.kind, header.round) == ("train", 1):
                return [send(mailbox, recipient, box, one) for one in change(header, tensors)][-1]
        return send(mailbox, recipient, box, message, serial)

    monkeypatch.setattr(Mailbox, "send", tampering)


def with_tensors(changes):
    return lambda header, tensors: [pack(header, tensors | changes)]


def with_header(**changes):
    return lambda header, tensors: [pack(header.model_copy(update=changes), tensors)]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (with_tensors({BIAS: np.zeros(5, np.float32)}), "wrong shape"),
        (with_tensors({BIAS: np.full(4, np.nan, np.float32)}), "NaN"),
        (with_tensors({BIAS: np.full(4, 1e300)}), "out of range"),
        (with_tensors({BIAS: np.zeros(4, np.int32)}), "not as floats"),
        (with_tensors({"more": np.zeros(1)}), "other tensors"),
        (with_tensors({"size/feedback.bias": np.array(-30.0)}), "impossible data size"),
        (with_header(round=2), "answers round 2"),
        (with_header(attempt=9), "attempt 9"),
        (with_header(digest="0" * 64), "another hash"),
        (lambda header, tensors: [pack(header, tensors)[:-9]], "cannot be read"),
        (lambda header, tensors: [b"\x80\x04garbage"], "header is malformed"),
    ],
)
def test_a_bad_reply_is_dropped_and_reported_and_the_round_goes_on(
    federation, monkeypatch, change, cause
):
    f = federation(federation={"deadline_s": 2}, training={"rounds": 1}).approved()
    tamper(monkeypatch, f.site, change)
    results = f.run()

    assert answered(results) == [1]
    assert any("home_1" in line and cause in line for line in f.study.progress().notices)
    f.site = f.sites[1]
    start = starting_weights(f.study.submission().plan)
    _, update = f.ask()
    expected = start["feedback.bias"] + update[BIAS] / update["size/feedback.bias"]
    np.testing.assert_allclose(model_of(f)["feedback.bias"], expected, rtol=1e-6)


def test_a_repeated_reply_counts_once(federation, monkeypatch):
    f = federation().approved()
    tamper(monkeypatch, f.site, lambda header, tensors: [pack(header, tensors)] * 2)
    assert answered(f.run()) == [2, 2]


def test_each_round_asks_a_fresh_sample_of_the_sites(federation):
    f = federation(homes=4, federation={"site_share": 0.5}, training={"rounds": 5}).approved()
    assert answered(f.run()) == [2] * 5
    taken = [tuple(released_losses(site, request_at(site))) for site in f.sites]
    assert sum(map(len, taken)) == 10
    assert all(0 < len(own) < 5 for own in taken)


def test_an_absent_site_costs_one_deadline_and_gets_the_model_later(federation):
    f = federation(homes=3, federation={"deadline_s": 2, "quorum": 2}).approved()
    results = f.run([Runner(site) for site in f.sites[1:]])
    assert (answered(results), results.sites) == ([2, 2], ["home_2", "home_3"])
    assert f.study.progress().notices == ["In round 1, home_1 gave no answer in 2 s."]

    Runner(f.site).answer_waiting()
    assert latest_finished(f.site, "disaggregate")
    assert len(f.run().sites) == 3


def test_a_round_short_of_its_quorum_stops_the_study_until_it_is_run_again(federation):
    f = federation(federation={"deadline_s": 2, "quorum": 2}).approved()
    with pytest.raises(InputError, match="short of its quorum"):
        f.run([Runner(f.site)])
    assert f.study.progress().rounds == []
    assert answered(f.run()) == [2, 2]


def test_too_few_approvals_are_named_at_once(federation):
    f = federation(federation={"quorum": 2}).submitted()
    f.approve(f.site)
    with pytest.raises(InputError, match=r"needs 2 approving sites .* and has 1"):
        run_study(f.study)


def test_sites_may_revoke_and_approve_between_rounds(federation):
    f = federation(homes=3, training={"rounds": 3}).submitted()
    for site in f.sites[:2]:
        f.approve(site)

    def between(done):
        if done.number == 1:
            consent.revoke(f.site, request_at(f.site))
            sync_jobs(f.site)
        if done.number == 2:
            f.approve(f.sites[2])

    results = f.run(on_round=between)
    assert (answered(results), results.sites) == ([2, 1, 2], ["home_2", "home_3"])


def test_a_home_without_sub_meters_gets_the_model_and_its_own_results(federation):
    f = federation(homes=3, mains_only=1).approved()
    results = f.run()
    assert [one.sites_asked for one in results.rounds] == [3, 2]
    assert "home_3" in results.sites
    _, kept = latest_finished(f.sites[2], "disaggregate")
    assert kept.results().scores == {}
    assert kept.estimates().table.notna().all().all()
    assert to_bytes(disaggregator_in(kept.model_path).variants["shared"]) == to_bytes(model_of(f))


def test_mains_only_homes_in_a_sample_do_not_sink_the_round(federation):
    f = federation(homes=6, mains_only=4, federation={"site_share": 0.1, "quorum": 2}).approved()
    assert answered(f.run()) == [2, 2]


def scripted_errors(monkeypatch, errors):
    remaining = iter(errors)
    monkeypatch.setattr(rounds, "validation_error", lambda *_: next(remaining))


def test_the_study_stops_at_its_target(federation, monkeypatch):
    scripted_errors(monkeypatch, [0.9, 0.5, 0.4])
    results = federation(training={"rounds": 9, "target_error": 0.5}).approved().run()
    assert (len(results.rounds), results.reached_target) == (2, True)


def test_the_best_round_by_validation_is_the_model(federation, monkeypatch):
    scripted_errors(monkeypatch, [0.9, 0.5, 0.7, 0.8])
    f, seen = federation(training={"rounds": 4}).approved(), {}

    def keep(done):
        seen[done.number] = to_bytes(f.study.models(done.number)[0])

    assert f.run(on_round=keep).best_round == 2
    assert to_bytes(model_of(f)) == seen[2] != seen[4]
    assert len(list((f.study.folder / "checkpoints").iterdir())) == 2


def test_a_study_killed_again_and_again_ends_with_the_same_weights(federation, tmp_path_factory):
    plan = {"training": {"rounds": 10}}
    unbroken = type(f := federation(**plan))(tmp_path_factory.mktemp("unbroken"), **plan)
    unbroken.approved().run()

    def rounds_done():
        return len(f.study.progress().rounds)

    f.approved()
    for delay_s in np.random.default_rng(0).uniform(0, 0.08, 4):
        goal = min(rounds_done() + 1, 10)
        with f.serving(), running("study", "run", f.study.folder):
            until(lambda goal=goal: rounds_done() >= goal)
            time.sleep(delay_s)
    assert f.study.progress().attempt >= 3
    assert answered(f.run()) == [2] * 10
    assert to_bytes(model_of(f)) == to_bytes(model_of(unbroken))


def test_a_study_runs_in_one_process_at_a_time(federation):
    f = federation().approved()
    with f.study.sole_runner(), pytest.raises(InputError, match="is running"):
        run_study(f.study)


def test_one_unwritable_mailbox_stops_no_other_site(federation):
    f = federation().approved()
    (f.root / "relay" / f.site.identity.address / "queries").write_text("not a folder")
    assert answered(f.run([Runner(f.sites[1])])) == [1, 1]
    assert "home_1 could not be asked" in f.study.progress().notices[0]


def test_an_easy_round_with_a_home_missing_is_neither_best_nor_on_target(federation, monkeypatch):
    scripted_errors(monkeypatch, [0.1, 0.6, 0.7])
    f = federation(training={"rounds": 3, "target_error": 0.5}).approved()
    answer = Participation.answer

    def fail_once(participation, query):
        here = participation.kept.folder.is_relative_to(f.site.folder)
        assert not (here and (query.header.kind, query.header.round) == ("validate", 1))
        return answer(participation, query)

    monkeypatch.setattr(Participation, "answer", fail_once)
    results = f.run()
    assert (len(results.rounds), results.best_round) == (3, 2)


def test_a_latecomers_scores_and_traces_join_those_of_sites_now_away(federation):
    f = federation(outputs=["scores", "traces"]).submitted()
    f.approve(f.site, share_traces=True)
    alone = f.run().scores["shared"].mean
    f.approve(f.sites[1])
    results = f.run([Runner(f.sites[1])])

    late = latest_finished(f.sites[1], "disaggregate")[1].results().scores["shared"].mean
    assert results.sites == ["home_1", "home_2"]
    assert results.scores["shared"].mean.mae_w == pytest.approx((alone.mae_w + late.mae_w) / 2)
    f.approve(f.sites[1], share_traces=True)
    assert f.run([Runner(f.sites[1])]) == results
    assert len(list(f.study.traces_folder.iterdir())) == 2


def test_a_study_that_no_site_finished_is_not_finished(federation):
    f = federation(homes=1, training={"rounds": 1}).approved()
    with pytest.raises(InputError, match="no site has taken"):
        f.run(on_round=lambda _: consent.revoke(f.site, request_at(f.site)))
    assert f.study.results() is None
    f.approve(f.site)
    assert f.run().sites == ["home_1"]


def test_an_appliance_that_no_home_meters_is_left_out_everywhere(federation):
    f = federation(outputs=["scores", "traces"], data={"appliances": ["fridge", "pool_pump"]})
    assert f.approved(share_traces=True).run().untrained == ["pool_pump"]
    split = [
        latest_finished(f.site, "disaggregate")[1].estimates(),
        disaggregate(f.files[0], f.study.folder),
    ]
    traces = pd.read_csv(f.study.traces_folder / "home_1.csv")
    assert traces.count().to_dict() == dict.fromkeys(traces, 3 * 1440) | {"pool_pump_w": 0}
    for estimates in split:
        table = estimates.table
        assert (estimates.appliances, estimates.findings.untrained) == (["fridge"], ["pool_pump"])
        np.testing.assert_allclose(
            table["fridge_w"] + table["other_w"], estimates.sources.sum(axis=1)
        )


def test_a_coarse_study_brings_finer_homes_down_and_folds_what_it_cannot_see(federation, tmp_path):
    fine = write_mock_homes(tmp_path / "fine", homes=2, days=30, owning=["water_heater"])
    coarse = write_mock_homes(tmp_path / "coarse", homes=3, days=30, mains_only=3, interval_s=1800)
    f = federation(
        files=[*fine, coarse[2]],
        data={
            "appliances": ["fridge", "water_heater"],
            "interval_s": 1800,
            "validation_share": 0.4,
        },
        model={"width": 48},
        training={"learning_rate": 1e-4},
    )
    results = f.approved().run()
    assert (results.folded, len(results.sites)) == (["fridge"], 3)
    heater = results.scores["shared"].appliances["water_heater"]
    assert heater.mae_w < 0.9 * heater.trivial_mae_w
    estimates = latest_finished(f.sites[2], "disaggregate")[1].estimates()
    assert (estimates.appliances, len(estimates.table)) == (["water_heater"], 30 * 48)
    start = starting_weights(f.study.submission().plan)
    assert calibration_of(model_of(f), "fridge").tail != calibration_of(start, "fridge").tail


def test_simulated_sites_that_queue_for_a_core_each_get_the_deadline(tmp_path, monkeypatch):
    write_mock_homes(tmp_path / "data", homes=3, days=1)
    prepared = simulation.prepare(
        write_plan(tmp_path / "plan.toml"), tmp_path / "data", tmp_path / "out", UTC
    )
    waits_s, ask = set(), Exchange.answers
    monkeypatch.setattr(hosting, "MAX_WORKERS", 1)
    monkeypatch.setattr(
        Exchange, "answers", lambda self, asked: waits_s.add(self.deadline_s) or ask(self, asked)
    )
    assert len(simulation.run(prepared).sites) == 3
    assert waits_s == {3 * 60}
