"""Slow work, done once and beside the page, so that clicks are answered meanwhile."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any

import streamlit as st

QUICK_S = 0.15  # a spinner for less would only flicker
KEPT = 64

_lock = threading.Lock()
_begun: dict[Hashable, tuple[Hashable, Future[Any]]] = {}
_last_done: dict[Hashable, Future[Any]] = {}


def _in_a_thread[T](work: Callable[[], T]) -> Future[T]:
    future = Future[T]()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()  # a pool would hold up Ctrl-C
    return future


def begun[T](name: Hashable, version: Hashable, work: Callable[[], T]) -> Future[T]:
    """Only the latest version of each name is kept."""
    with _lock:
        known = _begun.pop(name, None)
        _begun[name] = known if known and known[0] == version else (version, _in_a_thread(work))
        for old in list(_begun)[:-KEPT]:
            del _begun[old]
            _last_done.pop(old, None)
        return _begun[name][1]


def is_quick[T](future: Future[T]) -> bool:
    return bool(wait([future], QUICK_S).done)


def awaited[T](future: Future[T], busy: str) -> T:
    if not is_quick(future):
        with st.spinner(busy):
            wait([future])
    if future.exception():  # the cause may pass, so failed work is done anew when next wanted
        for name, (_, one) in list(_begun.items()):
            if one.done() and one.exception():
                forget(name)
    return future.result()


def lately[T](name: Hashable, version: Hashable, work: Callable[[], T]) -> Future[T]:
    """While a new version is worked out, the last one serves, and no other is begun."""
    with _lock:
        _, future = _begun.get(name, (None, None))
    if future is None or future.done():
        if future:
            _last_done[name] = future
        future = begun(name, version, work)
    return future if future.done() else _last_done.get(name, future)


def forget(name: Hashable) -> None:
    with _lock:
        _begun.pop(name, None)
        _last_done.pop(name, None)


def changed_ns(*paths: Path) -> tuple[int, ...]:
    """A version for work that reads these files."""
    return tuple(path.stat().st_mtime_ns if path.exists() else 0 for path in paths)
