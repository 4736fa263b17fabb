import gzip
import re

import numpy as np
import pandas as pd
import pytest
from support import files_under, request_at

from wattshed.datasites import consent
from wattshed.datasites.jobs import sync_jobs
from wattshed.datasites.release import released_so_far
from wattshed.datasites.runner import Runner
from wattshed.models.disaggregation.recipe import Disaggregation
from wattshed.models.tasks import starting_weights
from wattshed.protocol.messages import QUERIES
from wattshed.protocol.relay import FolderRelay, sender_of
from wattshed.protocol.sections import DisaggregationData
from wattshed.protocol.tensors import to_bytes

PLANTED_W = np.array([7331, 4217, 9173, 2719, 8861, 3571, 6079, 5333])


def plant(path):
    """The run stands on training, validation and test days, in the mains and a sub-meter."""
    home = pd.read_csv(path)
    for start in (600, 2700, 4000):
        home.loc[start : start + 7, ["mains_w", "washer_w"]] = PLANTED_W[:, None].repeat(2, 1)
    home.to_csv(path, index=False)


def holds_the_run(data):
    """Whether three or more planted values appear, as text or as binary numbers, in W or kW."""
    if data.startswith(b"\x1f\x8b"):
        data = gzip.decompress(data)
    as_text = [rb"(?<![\w.])%d(?:\.0*)?(?![\w.])" % value for value in PLANTED_W]
    counts = [sum(bool(re.search(pattern, data)) for pattern in as_text)]
    for values in (PLANTED_W, PLANTED_W / 1000):
        counts += [sum(v.tobytes() in data for v in values.astype(t)) for t in ("<f4", "<f8")]
    counts += [sum(v.tobytes() in data for v in PLANTED_W.astype(t)) for t in ("<i4", "<i8")]
    return max(counts) >= 3


def everything_the_analyst_got(federation, monkeypatch, outputs, share_traces):
    posted, put = {}, FolderRelay.put
    monkeypatch.setattr(
        FolderRelay,
        "put",
        lambda relay, key, data: (posted.update({key: data}), put(relay, key, data)),
    )
    f = federation(edit=plant, outputs=outputs).approved(share_traces=share_traces)
    f.run()
    for site in f.sites:
        sync_jobs(site)
    assert set(f.states().values()) == {("finished", "")}

    mailbox = f.analyst.mailbox
    letters = [
        mailbox.unseal(sender_of(key), data)
        for key, data in posted.items()
        if key.startswith(mailbox.address) and sender_of(key).endswith("@peer.wattshed")
    ]
    assert len(letters) >= 2 * (2 + 2 + 1 + 3), "rounds, validations, finish and Syft's own"
    stored = files_under(f.study.folder, f.analyst.folder, f.root / "relay")
    return [*letters, *posted.values()], list(stored.values())


@pytest.mark.parametrize("outputs", [["scores"], ["scores", "traces"]])
def test_no_reading_reaches_the_analyst_unless_traces_are_asked_and_agreed(
    federation, monkeypatch, outputs
):
    messages, files = everything_the_analyst_got(federation, monkeypatch, outputs, False)
    assert not any(map(holds_the_run, messages + files))


def test_the_same_search_finds_the_run_in_agreed_traces(federation, monkeypatch):
    messages, files = everything_the_analyst_got(
        federation, monkeypatch, ["scores", "traces"], True
    )
    assert sum(map(holds_the_run, messages)) == 1
    assert sum(map(holds_the_run, files)) == 1


@pytest.mark.parametrize(
    "query",
    [
        {"round": 3},
        {"round": 0},
        {"cluster": 1},
        {"period": 1},
        {"kind": "validate"},
        {"kind": "traces"},
        {"kind": "finish", "round": 1},
        {"weights": {"other": np.zeros(3, np.float32)}},
    ],
)
def test_a_query_beyond_the_plan_is_refused(federation, query):
    f = federation(homes=1, outputs=[]).approved()
    header, tensors = f.ask(**query)
    assert (header.refusal, tensors) == ("outside_plan", {})


def test_a_plan_without_scores_gets_none(federation):
    results = federation(outputs=[]).approved().run()
    assert results.scores == {}
    assert [one.validation_error for one in results.rounds] == [None, None]
    assert results.best_round == 2


def test_a_retry_gets_the_stored_bytes_and_nothing_new(federation, monkeypatch):
    f = federation(homes=1).approved()
    _, first = f.ask()
    other = {
        name: tensor + 1 for name, tensor in starting_weights(f.study.submission().plan).items()
    }
    with monkeypatch.context() as patch:
        patch.delattr(Disaggregation, "update")
        header, again = f.ask(attempt=2)
        assert (header.attempt, to_bytes(again)) == (2, to_bytes(first))
        assert f.ask(weights=other)[0].refusal == "already_answered"
    assert f.ask(round=2)[0].refusal is None
    assert f.ask(round=1)[0].refusal == "already_answered"
    assert released_so_far(f.site, request_at(f.site))["train"][0] == 2

    consent.revoke(f.site, request_at(f.site))
    assert f.ask(round=2)[1] == {}


def test_no_round_follows_the_finish(federation):
    f = federation(homes=1).approved()
    assert f.ask("finish")[0].refusal is None
    assert f.ask("train")[0].refusal == "already_answered"


@pytest.mark.parametrize("extra", [{"loss": np.array(np.nan)}, {"readings": np.ones(9)}])
def test_an_answer_that_the_plan_does_not_declare_stays_home(federation, monkeypatch, extra):
    f = federation(homes=1).approved()
    update = Disaggregation.update
    monkeypatch.setattr(Disaggregation, "update", lambda *arguments: update(*arguments) | extra)
    header, tensors = f.ask()
    assert (header.refusal, tensors) == ("failed", {})


def test_a_malformed_query_is_set_aside_and_the_next_is_answered(federation, caplog):
    f = federation(homes=1).approved()
    address = f.site.identity.address
    f.analyst.mailbox.post(address, QUERIES, b"not an envelope")
    f.analyst.mailbox.send(address, QUERIES, b"not a message")
    Runner(f.site).answer_waiting()
    assert caplog.text.count("Set aside a message") == 2
    assert f.ask()[0].refusal is None


def test_traces_hold_the_mains_and_the_estimates_alone(federation):
    f = federation(homes=1, outputs=["traces"]).approved(share_traces=True)
    f.run()
    traces = pd.read_csv(f.study.traces_folder / "home_1.csv")
    assert list(traces) == ["timestamp", "mains_w", *DisaggregationData().appliance_columns]
