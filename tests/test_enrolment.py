import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import UTC, request_at, write_plan
from syft.sync.sync.caches.cache_file_writer_connection import FSFileConnection

from wattshed.datasites import consent
from wattshed.datasites.jobs import sync_jobs
from wattshed.datasites.requests import all_requests
from wattshed.datasites.site import Site
from wattshed.orchestrator.requests import remind, submit
from wattshed.orchestrator.study import Study
from wattshed.protocol.errors import InputError
from wattshed.protocol.invitation import JOINS, PREFIX, Invitation
from wattshed.protocol.messages import JOBS
from wattshed.protocol.syft.connection import DECISIONS

INVITATION = Invitation(
    analyst_name="Énergie coopérative",
    analyst="a" * 32 + "@peer.wattshed",
    relay="/a folder/relay",
    credential="c" * 32,
)
TEXT = INVITATION.to_text()


@given(st.integers(1, len(TEXT)))
def test_an_invitation_survives_line_wrapping(width):
    wrapped = "\r\n  ".join(TEXT[start : start + width] for start in range(0, len(TEXT), width))
    assert Invitation.from_text(wrapped) == INVITATION


@given(st.integers(len(PREFIX) + 4, len(TEXT) - 2))
def test_a_mistyped_or_cut_invitation_is_refused(position):
    wrong = "a" if TEXT[position] != "a" else "q"
    for text in (TEXT[:position] + wrong + TEXT[position + 1 :], TEXT[:position]):
        with pytest.raises(InputError, match="not a whole invitation"):
            Invitation.from_text(text)


def test_an_invitation_admits_one_site(federation):
    f = federation()
    label, invitation = f.analyst.invite()
    first, second = (Site.create(f.root / name, UTC) for name in ("first", "second"))
    first.join(invitation)
    first.join(invitation)
    with pytest.raises(InputError, match="Another site has used"):
        second.join(invitation)
    assert f.analyst.enrolled()[label] == first.identity.address

    f.analyst.mailbox.relay.put(invitation.marker, b"")
    second.join(invitation)
    assert second.identity.address not in f.analyst.enrolled().values()


def test_a_site_without_a_credential_is_not_admitted(federation):
    f = federation()
    f.analyst.invite()
    mailbox = Site.create(f.root / "stranger", UTC).mailbox(f.site.enrolments()[0])
    mailbox.publish_key()
    mailbox.send(f.analyst.mailbox.address, JOINS, b"a guess")
    assert set(f.analyst.enrolled()) == {"home_1", "home_2"}


def test_a_replaced_invitation_is_refused_to_the_owners_face(federation):
    f = federation()
    old = f.analyst.invite("flat")[1]
    f.analyst.invite("flat")
    with pytest.raises(InputError, match="does not know this invitation"):
        Site.create(f.root / "flat", UTC).join(old)


@pytest.mark.parametrize("label", ["../up", "a/b", ".hidden", "home_1"])
def test_a_label_is_a_new_plain_name(federation, label):
    with pytest.raises(InputError, match="label"):
        federation(homes=1).analyst.invite(label)


def test_one_enrolment_serves_many_studies(federation):
    f = federation().submitted()
    second = Study.create(f.root / "second", f.study.plan_path.read_text())
    assert submit(second) == 2
    assert submit(second) == 0
    sync_jobs(f.site)
    assert [request.name for request in all_requests(f.site)] == ["study", "second"]


def test_a_rule_follows_the_key_and_not_the_name(federation):
    f = federation()
    consent.add_rule(f.site, f.site.enrolment("the co-operative"), accept_no_privacy=True, days=1)
    plan = write_plan(f.root / "plan.toml")
    namesake = Study.create(
        f.root / "elsewhere" / "study", plan.read_text(), analyst_name=f.analyst.name
    )
    f.site.join(namesake.analyst.invite()[1])
    submit(namesake)
    sync_jobs(f.site)

    assert request_at(f.site).state == "waiting"
    with pytest.raises(InputError, match="names 2 of"):
        f.site.enrolment(f.analyst.name)


def test_a_decision_made_while_the_relay_is_away_arrives_later(federation):
    f = federation().approved()
    shutil.move(f.root / "relay", f.root / "unmounted")
    consent.revoke(f.site, request_at(f.site))
    assert not sync_jobs(f.site)

    shutil.move(f.root / "unmounted", f.root / "relay")
    assert sync_jobs(f.site, only_news=True)
    assert f.states()["home_1"][0] == "refused"


def test_a_job_or_a_decision_that_the_relay_damaged_is_sent_again(federation):
    f = federation(homes=1)
    relay = f.analyst.mailbox.relay
    submit(f.study)
    relay.put(f.mailbox(f.site).waiting(JOBS)[0], b"damaged")
    sync_jobs(f.site)
    assert f.states()["home_1"][0] == "sent"
    assert submit(f.study) == 1

    for repeat in (lambda: (remind(f.study), sync_jobs(f.site)), lambda: f.approve(f.site)):
        f.approve(f.site)
        for key in f.analyst.mailbox.waiting(DECISIONS):
            relay.delete(key)
        repeat()
        assert f.analyst.mailbox.waiting(DECISIONS)
        assert f.states()["home_1"][0] == "approved"


@pytest.mark.parametrize("writes_before_the_kill", range(6))
def test_a_site_killed_while_taking_in_a_job_still_gets_it(
    federation, monkeypatch, writes_before_the_kill
):
    f = federation(homes=1)
    submit(f.study)
    write, left = FSFileConnection.write_file, iter(range(writes_before_the_kill))

    def write_or_die(*arguments, **named):
        if next(left, None) is None:
            raise KeyboardInterrupt
        write(*arguments, **named)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(FSFileConnection, "write_file", write_or_die)
        sync_jobs(f.site)
    assert sync_jobs(f.site)
    assert request_at(f.site).files == f.study.submission().files


def test_keys_that_vanish_from_the_relay_are_not_missed(federation):
    f = federation()
    f.analyst.enrolled()
    for path in (f.root / "relay").glob("*/key"):
        path.unlink()
    f.study = Study(f.study.folder)
    assert len(f.approved().run().sites) == 2


@pytest.mark.parametrize("name", ["x" * 255, "desktop.ini", "_", "a b", "no@peer.wattshed_1"])
def test_a_stray_file_on_the_relay_blocks_nobody(federation, name):
    f = federation(homes=1)
    (f.root / "relay" / f.analyst.mailbox.address / JOINS / name).write_text("stray")
    assert f.approved().states()["home_1"][0] == "approved"
