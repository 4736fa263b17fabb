"""Compiling with numba, once for each machine and version of these files."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs

Function = TypeVar("Function", bound=Callable[..., Any])

# Only fusing is allowed, so that NaN still spreads.
OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "nogil": True}


def _cache_folder() -> str:
    """numba would not notice a change to a function that another file's function has inlined."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    base = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_path("wattshed")
    return str(Path(base, hashlib.sha256(sources).hexdigest()[:16]))


CACHE_FOLDER = _cache_folder()


def compiled(function: Function, signature: str | None = None, **more: Any) -> Function:
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, CACHE_FOLDER
    options = OPTIONS | more
    try:
        return cast(Function, numba.njit(signature, cache=True, **options)(function))
    except RuntimeError:  # no folder can be written to
        return cast(Function, numba.njit(signature, **options)(function))
    finally:
        numba.config.CACHE_DIR = usual


def compiled_as(signature: str, **more: Any) -> Callable[[Function], Function]:
    """One version for all layouts of its arrays, where numba would compile one for each."""
    return lambda function: compiled(function, signature, **more)
