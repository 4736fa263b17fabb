"""What only the NATS relay does. Each test has a real server of its own on loopback."""

import errno
import json
import socket
import sys
import threading

import numpy as np
import pytest
from support import UTC, request_at, succeeds, until, wattshed

from wattshed.datasites.site import Site, read_invitation
from wattshed.lab.local_relay import LocalRelay
from wattshed.lab.wire import Wire
from wattshed.orchestrator.analyst import Analyst
from wattshed.protocol.errors import InputError, RelayAway
from wattshed.protocol.nats import link
from wattshed.protocol.nats.access import AnalystKey
from wattshed.protocol.nats.gate import Gate
from wattshed.protocol.nats.relay import PIECE_BYTES
from wattshed.protocol.relay import open_relay

LARGE = np.random.default_rng(0).bytes(5 * PIECE_BYTES + 7)


@pytest.fixture
def server(tmp_path):
    with LocalRelay(tmp_path / "nats", quota_bytes=2**22) as running:
        yield running


@pytest.fixture
def analyst(tmp_path, server):
    return Analyst.create(tmp_path / "analyst", "The co-operative", server.key_file)


def joined(analyst, label):
    site = Site.create(analyst.folder.parent / label, UTC)
    invitation = analyst.invite(label)[1]
    mailbox = site.mailbox(site.join(invitation))
    until(lambda: label in analyst.enrolled())
    return mailbox, invitation.login


def eventually(call):
    def attempt():
        try:
            return [call()]
        except RelayAway:
            return None

    return until(attempt)[0]


def test_one_sites_credential_cannot_read_write_or_delete_anothers_messages(analyst, monkeypatch):
    (ours, login), (theirs, their_login) = joined(analyst, "a"), joined(analyst, "b")
    down = analyst.mailbox.send(theirs.address, "queries", b"for b")
    up = theirs.send(analyst.mailbox.address, "replies", b"from b")
    until(lambda: analyst.mailbox.waiting("replies") and theirs.waiting("queries"))

    # By the keys: they stay within its own slot, where the analyst does not take them for b's.
    for key in (down, up):
        assert ours.relay.get(key) is None
        ours.relay.delete(key)
        ours.relay.put(key, b"forged")
    ours.relay.put(f"{up}-more", b"forged")
    # By the slot, even if its secret name were known.
    monkeypatch.setattr(link, "REQUEST_S", 0.2)
    slot, subject = their_login.slot, down.replace(".", "~")
    for asked in (
        f"$JS.API.DIRECT.GET.{slot}.{slot}.{subject}.head",
        f"{slot}.{subject}.head",
        *(f"$JS.API.STREAM.{call}.{slot}" for call in ("INFO", "PURGE", "DELETE", "UPDATE")),
        f"$JS.API.STREAM.UPDATE.{login.slot}",
        "$JS.API.STREAM.NAMES",
    ):
        connection = link.Link(login)
        with pytest.raises(RelayAway):
            connection.run(lambda: connection.ask(asked))  # noqa: B023
    assert (theirs.read(down), analyst.mailbox.read(up)) == (b"for b", b"from b")
    assert (
        Analyst(analyst.folder).mailbox.waiting("replies")
        == analyst.mailbox.waiting("replies")
        == [up]
    )


def test_a_full_quota_stops_one_site_and_frees_up_as_messages_are_taken(analyst):
    (full, _), (other, _) = joined(analyst, "a"), joined(analyst, "b")
    keys = [full.post(analyst.mailbox.address, "replies", LARGE) for _ in range(3)]
    with pytest.raises(OSError, match="did not take") as refusal:
        full.post(analyst.mailbox.address, "replies", LARGE)
    assert refusal.value.errno == errno.EDQUOT
    other.post(analyst.mailbox.address, "replies", LARGE)
    for _ in range(5):
        analyst.mailbox.discard(keys.pop())
        keys.append(full.post(analyst.mailbox.address, "replies", LARGE))
    assert analyst.mailbox.relay.get(keys[-1]) == LARGE


def test_a_withdrawn_credential_stops_working_for_good(analyst, server):
    (gone, login), (stays, _) = joined(analyst, "a"), joined(analyst, "b")
    analyst.withdraw(["a"])
    with pytest.raises(RelayAway):
        gone.publish_key()
    server.kill()
    server.start()
    with pytest.raises(RelayAway, match="does not accept this credential"):
        open_relay("", login).list("a/box")
    eventually(stays.publish_key)
    assert list(eventually(analyst.enrolled)) == ["b"]


def test_a_withdrawal_that_is_cut_short_is_finished_later(analyst, monkeypatch):
    gone, _ = joined(analyst, "a")
    with monkeypatch.context() as patch:
        patch.setattr(Gate, "withdraw", lambda *_: sys.exit())
        with pytest.raises(SystemExit):
            analyst.withdraw(["a"])
    assert analyst.enrolled() == {}
    with pytest.raises(RelayAway):
        gone.publish_key()


def test_a_message_with_absurd_headers_is_only_a_damaged_message(analyst):
    mailbox, login = joined(analyst, "a")
    key, connection = f"{analyst.mailbox.address}/replies/{mailbox.address}_1", link.Link(login)
    subject = f"{login.slot}.{key.replace('.', '~')}.head"
    connection.run(lambda: connection.call(subject, data=b"x", Batch="1" * 9000, Pieces="2"))
    assert analyst.mailbox.wait("replies", 30)
    assert analyst.mailbox.relay.get(key) == b"x"


def test_messages_outlast_a_killed_server_and_both_sides_reconnect(analyst, server):
    mailbox, _ = joined(analyst, "a")
    key = analyst.mailbox.send(mailbox.address, "queries", LARGE)
    server.kill()
    with pytest.raises(RelayAway, match="Check the network"):
        mailbox.relay.get(key)
    threading.Timer(0.1, server.start).start()
    assert mailbox.wait("queries", 60)
    assert mailbox.read(key) == LARGE
    assert eventually(lambda: analyst.mailbox.relay.list(f"{mailbox.address}/queries")) == (key,)


def test_a_message_that_takes_longer_than_any_one_request_may_gets_through(
    analyst, server, monkeypatch
):
    monkeypatch.setattr(link, "REQUEST_S", 1.0)
    login = analyst.invite("a")[1].login
    with Wire(server.port, bytes_per_s=2**21) as wire:
        relay, data = open_relay("", login.model_copy(update={"port": wire.port})), LARGE * 2
        relay.put("a/box/1", data)
        assert relay.get("a/box/1") == data


def test_only_the_pinned_certificate_is_trusted_and_never_plain_text(analyst, tmp_path):
    login = analyst.invite("a")[1].login
    with LocalRelay(tmp_path / "other") as other, pytest.raises(RelayAway, match="pinned"):
        open_relay("", login.model_copy(update={"port": other.port})).list("a/box")

    heard = []

    def greet_without_tls(listener):
        with listener.accept()[0] as connection:
            connection.sendall(b'INFO {"nonce":"x","auth_required":true,"max_payload":9999}\r\n')
            heard.append(connection.recv(9999))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        (greeter := threading.Thread(target=greet_without_tls, args=[listener])).start()
        with pytest.raises(RelayAway):
            open_relay("", login.model_copy(update={"port": listener.getsockname()[1]})).list("a/b")
        greeter.join()
    assert b"CONNECT" not in heard[0]


def test_a_study_runs_over_nats_and_leaves_only_keys_there(federation, server):
    f = federation(homes=3, relay=server.key_file, federation={"secure_sum": True}).approved()
    assert [one.sites_answered for one in f.run().rounds] == [3, 3]
    assert request_at(f.site).finished_s
    assert {state for state, _ in f.states().values()} <= {"approved", "finished"}
    relay = f.analyst.mailbox.relay
    boxes = until(
        lambda: [{prefix.partition("/")[2] for prefix, keys in relay._listing.items() if keys}]
    )
    assert boxes == [{"", "invitations"}]


def test_the_commands_hand_out_labelled_invitations(tmp_path, server):
    study = tmp_path / "study"
    succeeds("study", "new", study, "--relay", server.folder, "--analyst", "Us")
    succeeds("study", "invite", study, "--count", 3, "--label", "flat")
    logins = [
        read_invitation(str(study / "invitations" / f"flat-{n}.invitation")).login
        for n in (1, 2, 3)
    ]
    assert len({(one.slot, one.seed) for one in logins}) == 3
    secrets = AnalystKey.load(server.key_file)
    assert secrets.account_seed not in json.dumps([one.model_dump() for one in logins])
    assert secrets.account_seed not in (server.folder / "nats.conf").read_text()

    succeeds("study", "withdraw", study, "flat-2")
    with pytest.raises(InputError, match="withdrawn"):
        Site.create(tmp_path / "site", UTC).join(
            read_invitation(str(study / "invitations" / "flat-2.invitation"))
        )
    server.kill()
    assert "No relay answers" in wattshed("relay", "check", server.folder).stderr
