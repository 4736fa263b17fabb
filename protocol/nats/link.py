"""A connection to a NATS server that comes back by itself, for callers that are not async."""

import asyncio
import json
import logging
import ssl
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import cache
from typing import Any

import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg

from wattshed.protocol.backoff import Backoff
from wattshed.protocol.errors import RelayAway
from wattshed.protocol.nats.access import Login
from wattshed.protocol.nats.claims import signature

CONNECT_S = 15
REQUEST_S = 60.0  # for one piece of a message, so a link of 40 kbit/s will do
PING_S = 20
RETRY_S = (0.2, 60.0)  # the first pause, and the longest
FAILURES = (nats.errors.Error, OSError, asyncio.TimeoutError)

# Link tells of trouble itself, and asyncio warns of every TLS connection that the client ends.
logging.getLogger("nats").setLevel(logging.CRITICAL)
logging.getLogger("asyncio").addFilter(lambda record: "eof_received" not in str(record.msg))


class Declined(Exception):
    """By JetStream, which gives a code."""

    def __init__(self, error: dict[str, Any]) -> None:
        super().__init__(str(error.get("description"))[:200])
        self.code = error.get("err_code")


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True, name="relay").start()
    return loop


@cache
def _trusting(certificate: str) -> ssl.SSLContext:
    context = ssl.create_default_context(cadata=certificate)
    context.check_hostname = False  # no other certificate can pass, whatever its names
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    return context


def _why(cause: BaseException) -> str:
    if isinstance(cause, ssl.SSLCertVerificationError | nats.errors.SecureConnWantedError):
        return "it does not show the certificate that is pinned. Someone may be posing as it"
    if "authoriz" in str(cause).lower():
        return "it does not accept this credential. Ask the analyst whether it was withdrawn"
    return f"{str(cause)[:100] or 'no answer'}. Check the network, and that it runs"


class Link:
    def __init__(self, login: Login) -> None:
        self.login = login
        self.connections = 0  # so far
        self._client: Client | None = None
        self._connecting = asyncio.Lock()
        self._backoff, self._retry_at, self._trouble = Backoff(*RETRY_S), 0.0, ""

    @property
    def is_up(self) -> bool:
        return self._client is not None and self._client.is_connected

    @property
    def client(self) -> Client:
        assert self._client is not None
        return self._client

    async def _connect(self) -> None:
        login, errors = self.login, list[Exception]()

        async def on_error(error: Exception) -> None:
            errors[:] = [error]

        await self._hang_up()
        self._client = Client()
        try:
            await self._client.connect(
                login.url,
                tls=_trusting(login.certificate),
                user_jwt_cb=login.jwt.encode,
                signature_cb=lambda nonce: signature(login.seed, nonce).encode(),
                inbox_prefix=f"inbox.{login.slot}",
                allow_reconnect=False,  # or it would try any address that the server names
                connect_timeout=CONNECT_S,
                max_reconnect_attempts=1,
                reconnect_time_wait=0,
                ping_interval=PING_S,
                max_outstanding_pings=round(REQUEST_S / PING_S),
                error_cb=on_error,
            )
        except FAILURES as cause:
            raise errors[0] if errors else cause from None
        self.connections += 1

    async def _hang_up(self) -> None:
        if client := self._client:
            self._client = None
            with suppress(Exception):
                await asyncio.wait_for(client.close(), 1)

    async def _attempt[Result](self, work: Callable[[], Awaitable[Result]]) -> Result:
        if not self.is_up and time.monotonic() < self._retry_at:
            raise RelayAway(self._trouble)
        try:
            async with self._connecting:
                if not self.is_up:
                    await self._connect()
            result = await work()
        except (*FAILURES, AssertionError) as cause:
            await self._hang_up()
            self._retry_at = time.monotonic() + self._backoff.next_s()
            self._trouble = f"The relay at {self.login.url} cannot be used: {_why(cause)}."
            raise RelayAway(self._trouble) from None
        self._backoff.reset()
        return result

    def run[Result](self, work: Callable[[], Coroutine[Any, Any, Result]]) -> Result:
        """Raises RelayAway, at once while it is backing off."""
        return asyncio.run_coroutine_threadsafe(self._attempt(work), _loop()).result()

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._hang_up(), _loop())

    async def ask(self, subject: str, data: bytes = b"", **headers: str) -> Msg:
        client = self.client
        answer = asyncio.ensure_future(
            client.request(subject, data, REQUEST_S, headers=headers or None)
        )
        while not (await asyncio.wait([answer], timeout=0.25))[0]:
            if not client.is_connected:
                answer.cancel()
                raise ConnectionError("the connection broke")
        return answer.result()

    async def call(
        self, subject: str, body: object = None, data: bytes = b"", **headers: str
    ) -> Any:
        """One that JetStream answers in JSON."""
        reply = await self.ask(
            subject, data if body is None else json.dumps(body).encode(), **headers
        )
        try:
            found = json.loads(reply.data)
            error = found.get("error")
        except ValueError, AttributeError:
            raise ConnectionError("its answer makes no sense") from None
        if error:
            raise Declined(error)
        return found
