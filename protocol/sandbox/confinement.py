"""Landlock for files and seccomp for all else. Neither needs privilege, or can be undone."""

import ctypes
import errno
import os
import struct
import sys
from collections.abc import Iterable
from pathlib import Path

CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446  # alike on every architecture
ASK_VERSION = PATH_BENEATH = 1
SET_PARENT_DEATH_SIGNAL, SET_NO_NEW_PRIVILEGES = 1, 38
WRITE_FILE, READ_FILE, READ_FOLDER, MAKE_FILE, TRUNCATE = (1 << bit for bit in (1, 2, 3, 8, 14))
LEAST_VERSION = 3  # Linux 6.2; before it, opening a file to read could also empty it
EVERY_RIGHT = (1 << 15) - 1  # that this version knows
# No socket, process, thread, signal to another, or change to a file's mode, owner or times.
ALLOWED_CALLS = """
    read readv pread64 write writev pwrite64 lseek close dup dup2 dup3 fsync ftruncate
    stat lstat fstat newfstatat statx access faccessat faccessat2 getdents64
    readlink readlinkat getcwd
    brk mmap munmap mremap mprotect madvise futex sched_yield sched_getaffinity getcpu
    rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack restart_syscall exit exit_group
    getpid gettid getuid geteuid getgid getegid uname sysinfo getrandom getrusage times
    clock_gettime clock_getres clock_nanosleep nanosleep gettimeofday time
"""


def _call(function: str, *arguments: int | bytes | None) -> int:
    passed = [ctypes.c_long(one) if isinstance(one, int) else one for one in arguments]
    result: int = getattr(ctypes.CDLL(None, use_errno=True), function)(*passed)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def is_available() -> bool:
    try:
        if (
            sys.platform != "linux"
            or _call("syscall", CREATE_RULESET, None, 0, ASK_VERSION) < LEAST_VERSION
        ):
            return False
        import pyseccomp
    except OSError, RuntimeError:  # the second where libseccomp is missing
        return False
    return bool(pyseccomp.get_api() >= 2)


def end_with_parent(signal: int) -> None:
    _call("prctl", SET_PARENT_DEATH_SIGNAL, signal, 0, 0, 0)


def confine_files(readable: Iterable[Path], scratch: Path) -> None:
    """It holds for this thread and those that it starts, so call it before there are others."""
    ruleset = _call("syscall", CREATE_RULESET, struct.pack("Q", EVERY_RIGHT), 8, 0)
    rights = {path: READ_FILE | READ_FOLDER * path.is_dir() for path in readable if path.exists()}
    rights[scratch] = READ_FILE | READ_FOLDER | WRITE_FILE | MAKE_FILE | TRUNCATE
    for path, allowed in rights.items():
        opened = os.open(path, os.O_PATH)
        _call("syscall", ADD_RULE, ruleset, PATH_BENEATH, struct.pack("=Qi", allowed, opened), 0)
        os.close(opened)
    _call("prctl", SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    _call("syscall", RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def confine_calls() -> None:
    """For every thread."""
    import pyseccomp

    calls = pyseccomp.SyscallFilter(pyseccomp.ERRNO(errno.EPERM))
    calls.set_attr(pyseccomp.Attr.CTL_TSYNC, 1)
    for name in ALLOWED_CALLS.split():
        calls.add_rule(pyseccomp.ALLOW, name)
    # Files keep their names, or the scratch folder could hold more than is seen in it.
    for name, flags in (("open", 1), ("openat", 2)):
        named = pyseccomp.Arg(flags, pyseccomp.MASKED_EQ, os.O_TMPFILE & ~os.O_DIRECTORY, 0)
        calls.add_rule(pyseccomp.ALLOW, name, named)
    calls.load()
