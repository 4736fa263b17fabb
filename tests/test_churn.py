"""Homes that come, go, sleep, misbehave or return from a backup."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import (
    HUNG_S,
    PRIVATE,
    ROOT,
    files_under,
    request_at,
    running,
    succeeds,
    tiny_plan,
    until,
    wattshed,
)

from wattshed.datasites import consent, ledger, release, restoring, seal
from wattshed.datasites.jobs import sync_jobs
from wattshed.datasites.leaving import leave
from wattshed.datasites.requests import all_requests
from wattshed.datasites.runner import Runner
from wattshed.datasites.site import Site
from wattshed.lab.deployment import IN_OWN_NAMESPACE
from wattshed.orchestrator import exchange
from wattshed.orchestrator.patience import see_through
from wattshed.orchestrator.purging import purge
from wattshed.orchestrator.requests import remind, submit
from wattshed.orchestrator.summing import Summing
from wattshed.protocol.bounds import flaw_in_bounds, most_size, within_bounds
from wattshed.protocol.errors import InputError
from wattshed.protocol.invitation import Invitation
from wattshed.protocol.messages import QUERIES, unpack
from wattshed.protocol.updates import flaw_in_sizes, make_update


def test_a_short_run_of_every_kind_of_fault_loses_nothing():
    if subprocess.run([*IN_OWN_NAMESPACE, "true"]).returncode:
        pytest.skip("no mount namespace can be made here, for a disk to fill")
    command = [sys.executable, ROOT / "benchmarks" / "faults.py", "8", "1"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=HUNG_S)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_study_waits_for_approvals_and_takes_in_a_latecomer(federation):
    f = federation(homes=3, federation={"quorum": 2}, training={"rounds": 3})

    def has_request(site):
        return sync_jobs(site) and all_requests(site)

    def approve_late():
        until(f.study.submission)
        for site in f.sites[:2]:
            until(partial(has_request, site))
            f.approve(site)

    def on_round(done):
        if done.number == 1:
            f.approve(f.sites[2])

    (owners := threading.Thread(target=approve_late)).start()
    with f.serving():
        results = see_through(f.study, on_round, wait=True)
    owners.join()
    assert [one.sites_answered for one in results.rounds] == [2, 3, 3]


def test_a_site_leaves_in_mid_study_and_keeps_its_spent_budget(federation):
    f = federation(
        homes=2, data=PRIVATE["data"], privacy=PRIVATE["privacy"], training={"rounds": 2}
    ).approved()
    spent = []

    def charges():
        with f.site.database.transaction() as db:
            return ledger.spent_in(db)

    def on_round(done):
        if done.number == 1:
            spent.extend(charges())
            assert leave(f.site, f.site.enrolment(None))

    assert [one.sites_answered for one in f.run(on_round=on_round).rounds] == [2, 1]
    assert f.states()["home_1"][0] == "left"
    assert (f.site.enrolments(), list((f.site.folder / "peer-keys").iterdir())) == ([], [])
    assert charges() == spent != []
    assert "an analyst whom you have left" in succeeds("site", "requests", f.site.folder)
    f.site.join(f.analyst.invite("again")[1])
    assert "again" in f.analyst.enrolled()


def test_a_sum_that_a_leaver_took_with_it_costs_one_round(federation, monkeypatch):
    f = federation(homes=4, federation={"secure_sum": True}).approved()
    with monkeypatch.context() as patch:
        patch.setattr(Summing, "_open", lambda *_: sys.exit())
        with pytest.raises(SystemExit):
            f.run()
    leave(f.sites[3], f.sites[3].enrolment(None))
    assert [(one.number, one.sites_answered) for one in f.run().rounds] == [(2, 3)]


def test_a_site_that_joins_and_leaves_unseen_is_not_enrolled(federation):
    f = federation(homes=1)
    leave(f.site, f.site.enrolment(None))
    assert f.analyst.enrolled() == {}


def test_a_lost_query_or_reply_is_asked_again_and_status_names_who_is_awaited(
    federation, monkeypatch
):
    monkeypatch.setattr(exchange, "LOOK_S", 0.05)
    f, said = federation(training={"rounds": 1}).approved(), []

    class Forgetful(Runner):
        def answer_waiting(self):
            if said:
                return super().answer_waiting()
            if waiting := f.mailbox(f.site).waiting(QUERIES):
                until(f.study.awaited)
                said.append(succeeds("study", "status", f.study.folder))
                f.mailbox(f.site).discard(waiting[0])
            return False

    assert f.run([Forgetful(f.site), Runner(f.sites[1])]).rounds[0].sites_answered == 2
    assert "awaited: it is training" in said[0]
    assert "In round 1" in said[0]
    assert f.study.awaited() is None


def test_purging_leaves_no_trace_of_a_site_and_keeps_the_scores(federation):
    f = federation(homes=3, outputs=["scores", "traces"]).approved(share_traces=True)
    results = f.run()

    def traces_of(site):
        stored = files_under(f.study.folder, f.analyst.folder)
        marks = site.name.encode(), site.identity.address.encode()
        return [
            path for path, data in stored.items() if any(one in bytes(path) + data for one in marks)
        ]

    assert "--yes" in wattshed("study", "purge", f.study.folder).stderr
    assert traces_of(f.site)
    purge(f.study, ["home_1"], keep_enrolment=True)
    remind(f.study)
    sync_jobs(f.site)
    assert f.run().scores == results.scores
    purge(f.study, ["home_1"], keep_enrolment=False)
    with pytest.raises(InputError, match="another --label"):
        f.analyst.invite("home_1")
    assert not traces_of(f.site)
    assert list(f.analyst.enrolled()) == ["home_2", "home_3"]
    assert purge(f.study, None, keep_enrolment=False) == 2
    assert not any(map(traces_of, f.sites))
    assert (f.study.results().scores, len(f.study.results().sites)) == (results.scores, 3)


def in_a_new_folder(folder, backup):
    shutil.rmtree(folder)
    shutil.copytree(backup, folder)


def over_the_old(folder, backup):
    for path in backup.glob("*.*"):
        shutil.copyfile(path, folder / path.name)


def database_alone(folder, backup):
    shutil.copy2(backup / "site.db", folder)


@pytest.mark.parametrize("restore", [in_a_new_folder, over_the_old, database_alone])
def test_a_restored_site_releases_nothing_until_its_owner_confirms(federation, restore):
    f = federation(homes=1).approved()
    shutil.copytree(f.site.folder, f.root / "backup")
    consent.revoke(f.site, request_at(f.site))
    assert not restoring.was_restored(f.site)
    time.sleep(seal.SLACK_S)
    restore(f.site.folder, f.root / "backup")
    assert [f.ask()[0].refusal for _ in range(3)] == ["restored"] * 3
    if restore is database_alone:
        assert "may spend more" in wattshed("site", "confirm-restore", f.site.folder).stderr
    restoring.confirm(Site(f.site.folder))
    assert f.ask()[0].refusal is None


@given(st.integers(0, 999))
def test_honest_updates_and_their_sums_are_within_bounds(seed):
    random, plan = np.random.default_rng(seed), tiny_plan()
    before, total = {"a": np.zeros(500, np.float32), "b": np.zeros(3, np.float32)}, {}
    for count in range(1, 5):
        after = {
            n: (random.normal(size=one.shape) * 10 ** random.uniform(-3, 3)).astype(np.float32)
            for n, one in before.items()
        }
        size = int(10 ** random.uniform(0, 8))
        raw = make_update(before, after, {"a": size, "b": random.choice([0, 1, size])}, 1.0)
        update = within_bounds(plan, raw)
        assert (update is raw) == (flaw_in_bounds(plan, raw, 1) is None)
        assert not flaw_in_sizes(update)
        assert update["size"] == pytest.approx(min(size, most_size(plan)))
        total = {name: total.get(name, 0) + one for name, one in update.items()}
        assert flaw_in_bounds(plan, total, count) is None


def test_a_change_with_no_data_behind_it_is_no_way_round_the_bounds():
    update = make_update({"a": np.zeros(3)}, {"a": np.ones(3)}, {"a": 5})
    assert "no data for" in flaw_in_sizes(update | {"size/a": np.array(0.0)})


def faulty(f, monkeypatch, scaled, *, in_round):
    """The first site skips its own checks, and multiplies parts of its update."""

    class Faulty(Runner):
        def _answer(self, mailbox, query):
            with monkeypatch.context() as patch:
                if (query.header.kind, query.header.round) == ("train", in_round):
                    patch.setattr(release, "flaw_in_answer", lambda *_: None)
                    patch.setattr(
                        release,
                        "within_bounds",
                        lambda _, update: {n: scaled(n, one) for n, one in update.items()},
                    )
                super()._answer(mailbox, query)

    return [Faulty(f.site), *map(Runner, f.sites[1:])]


def far(name, values):
    return values * np.float32(1e5) if name.startswith("change/") else values


def heavy(_, values):
    return np.asarray(values * values.dtype.type(1e5))


@pytest.mark.parametrize(("scaled", "bound"), [(far, "max_change"), (heavy, "max_days")])
@pytest.mark.parametrize(("secure", "answered"), [(False, [3, 2, 3]), (True, [3, 3])])
def test_an_update_out_of_bounds_is_dropped_alone_or_with_its_sum(
    federation, monkeypatch, scaled, bound, secure, answered
):
    f = federation(homes=3, training={"rounds": 3}, federation={"secure_sum": secure}).approved()
    results = f.run(faulty(f, monkeypatch, scaled, in_round=2))
    assert [one.sites_answered for one in results.rounds] == answered
    assert any(bound in notice for notice in f.study.progress().notices)


def test_a_round_that_makes_the_model_much_worse_is_rolled_back(federation, monkeypatch):
    f, kept = federation(training={"rounds": 3}).approved(), {}
    errors = iter([0.9, 2.5, 0.8])
    monkeypatch.setattr("wattshed.orchestrator.rounds.validation_error", lambda *_: next(errors))
    results = f.run(
        on_round=lambda done: kept.update({done.number: f.study.models(done.number)[0]})
    )
    assert ([one.rolled_back for one in results.rounds], results.best_round) == (
        [False, True, False],
        3,
    )
    assert all(np.array_equal(kept[2][name], kept[1][name]) for name in kept[1])


def test_another_versions_message_or_invitation_says_to_upgrade(federation):
    with pytest.raises(ValueError, match="must upgrade"):
        unpack(b'{"format": 2, "novel": 1}\n')
    newer = federation(homes=1).analyst.invite()[1].model_copy(update={"format": 2})
    with pytest.raises(InputError, match="must upgrade"):
        Invitation.from_text(newer.to_text())


def test_a_site_logs_json_without_readings_and_stops_cleanly(federation, tmp_path):
    f = federation(homes=1)
    submit(f.study)
    (f.site.folder / "inbox").mkdir()
    (f.site.folder / "inbox" / "bad.csv").write_text(
        "time,kWh\n2025-01-01,0.5\n2025-01-02,about 4711\n"
    )
    settings = os.environ | {"WATTSHED_LOG": "json"}
    with (
        (log := tmp_path / "log").open("w") as file,
        running("site", "serve", f.site.folder, stderr=file, env=settings) as server,
    ):
        until(lambda: "is waiting" in log.read_text() and "bad.csv" in log.read_text())
        server.send_signal(signal.SIGTERM)
        assert server.wait(HUNG_S) == 0
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    assert lines[-1]["message"] == "Stopped."
    assert not any("4711" in line["message"].replace(str(f.root), "") for line in lines)
