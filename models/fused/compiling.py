"""Compiling with numba, once for each machine and version of these files."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numba
import platformdirs
from numba.core.caching import FunctionCache

# Only fusing is allowed, so that NaN still spreads.
OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "nogil": True}


def cache_folder() -> Path | None:
    """Named for all these files, as numba misses a change to a function inlined from another."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    base = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_path("wattshed")
    folder = Path(base, hashlib.sha256(sources).hexdigest()[:16])
    with suppress(OSError):
        folder.mkdir(0o700, parents=True, exist_ok=True)
        # It holds code, so nobody else may have a hand in it.
        if folder.stat().st_uid == os.getuid() and os.access(folder, os.W_OK):
            return folder
    return None


CACHE_FOLDER = cache_folder()


class _Cache(FunctionCache):  # type: ignore[misc]
    """A power cut or a full disk costs a compilation, and not the study."""

    def __init__(self, function: Callable[..., Any]) -> None:
        usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(CACHE_FOLDER)
        try:
            super().__init__(function)
        finally:
            numba.config.CACHE_DIR = usual

    def load_overload(self, *wanted: Any) -> Any:
        try:
            return super().load_overload(*wanted)
        except Exception:  # damaged bytes can raise almost anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *made: Any) -> None:
        with suppress(Exception):  # it reads the index first, which may still be damaged
            super().save_overload(*made)


def compiled[Function: Callable[..., Any]](
    function: Function, signature: str | None = None, **more: Any
) -> Function:
    kernel = numba.njit(**OPTIONS | more)(function)
    if CACHE_FOLDER:
        with suppress(RuntimeError):  # there is no room for its folder
            kernel._cache = _Cache(function)
    if signature:
        kernel.compile(signature)
        kernel.disable_compile()
    return cast(Function, kernel)


def compiled_as[Function: Callable[..., Any]](
    signature: str, **more: Any
) -> Callable[[Function], Function]:
    """One version for all layouts of its arrays, where numba would compile one for each."""
    return lambda function: compiled(function, signature, **more)
