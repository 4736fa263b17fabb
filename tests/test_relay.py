"""The contract of a relay."""

import os
import threading

import pytest

from wattshed.lab.local_relay import LocalRelay
from wattshed.protocol import relay as relays
from wattshed.protocol.nats.access import AnalystKey
from wattshed.protocol.nats.gate import Gate


@pytest.fixture(params=["folder", "nats"])
def relay(request, tmp_path):
    if request.param == "folder":
        yield relays.open_relay(str(tmp_path))
        return
    with LocalRelay(tmp_path / "nats") as server:
        yield relays.open_relay("", Gate(AnalystKey.load(server.key_file)).new_login())


def test_a_large_message_is_replaced_whole(relay):
    for size in (3_000_000, 1_000_000, 5):
        relay.put("a@b.c/box/1", data := os.urandom(size))
        assert relay.get("a@b.c/box/1") == data
    assert relay.list("a@b.c/box") == ("a@b.c/box/1",)


def test_what_is_put_can_be_listed_got_replaced_and_deleted(relay):
    for key, data in [("a/box/2", b"old"), ("a/box/1", b""), ("a/box/2", b"new"), ("b/box/3", b"")]:
        relay.put(key, data)
    assert relay.list("a/box") == ("a/box/1", "a/box/2")
    assert [relay.get(f"a/box/{n}") for n in (1, 2, 3)] == [b"", b"new", None]
    relay.delete("a/box/1")
    relay.delete("a/box/1")
    assert (relay.list("a/box"), relay.list("c/box")) == (("a/box/2",), ())


def test_waiting_ends_with_a_message_or_the_timeout(relay):
    assert not relay.wait("a/box", 0.05)
    sender = threading.Timer(0.05, relay.put, ["a/box/1", b"x"])
    sender.start()
    assert relay.wait("a/box", 60)
    sender.join()


@pytest.mark.parametrize("key", ["../out", "a/../../out", "/out", "a//b", "a/.hidden"])
def test_a_key_cannot_leave_the_relay(relay, key):
    with pytest.raises(ValueError, match="not a relay key"):
        relay.put(key, b"x")


def test_an_oversized_message_is_never_read_whole(relay, monkeypatch):
    monkeypatch.setattr(relays, "MAX_MESSAGE_BYTES", 10)
    relay.put("a/box/1", b"x" * 1000)
    assert len(relay.get("a/box/1")) == 11


def test_folders_in_a_shared_relay_are_as_open_as_the_relay(tmp_path):
    relay = relays.open_relay(str(tmp_path))
    tmp_path.chmod(0o1777)
    relay.put("a/box/1", b"x")
    assert [(tmp_path / name).stat().st_mode & 0o7777 for name in ("a", "a/box")] == [0o777] * 2
