"""The rule that a file made from private data is as private.

The readers of tables and models call `note_source` for each file that they open, and
`open_output` calls `restrict` for each file that it makes. No other code needs to know.
"""

import os
import stat
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import reduce
from operator import and_
from typing import IO

# Linux keeps an access control list (ACL) in this attribute: a version, and then entries of a tag,
# permissions and an ID. The tags here are those of a named user, the group, and a named group.
_ACL = "system.posix_acl_access"
_ACL_READER_TAGS = (2, 4, 8)


@dataclass(frozen=True)
class Privacy:
    """Who may read a file besides its owner: everyone, the members of one group, or nobody."""

    public: bool = True
    group: int | None = None

    def __and__(self, other: "Privacy") -> "Privacy":
        """Return the readers that both allow."""
        if self.public or self == other:
            return other
        return self if other.public else Privacy(public=False)


# For each open scope, outermost first, the privacy of what it has read. The first is the process.
_SCOPES = ContextVar[tuple[set[Privacy], ...]]("privacy_scopes", default=({Privacy()},))


@contextmanager
def privacy_scope(*inherited: Privacy) -> Iterator[None]:
    """Make the files written inside depend only on `inherited` and on the files read inside.

    What is read inside also counts for the scopes around this one.
    """
    token = _SCOPES.set((*_SCOPES.get(), {Privacy()}))
    try:
        _narrow(*inherited)
        yield
    finally:
        _SCOPES.reset(token)


def current_privacy() -> Privacy:
    """Return the privacy of all that the current scope has read."""
    return reduce(and_, _SCOPES.get()[-1].copy())


def note_source(stream: IO[bytes]) -> None:
    """Record the permissions of an open file. A pipe has none that tell about its data."""
    with suppress(OSError):  # a stream in memory has no descriptor
        status = os.fstat(stream.fileno())
        mode = mode_without_acl(stream.fileno())
        if stat.S_ISREG(mode) and not mode & stat.S_IROTH:
            group = status.st_gid if mode & stat.S_IRGRP else None
            _narrow(Privacy(public=False, group=group))


def mode_without_acl(file: int | os.PathLike[str]) -> int:
    """Return a mode that admits no reader whom the file's ACL excludes.

    With an ACL, the mode's group bits are only an upper bound (the mask) for its entries.
    """
    mode = os.stat(file).st_mode
    entries = struct.iter_unpack("<HHI", _acl(file)[4:])
    if any(tag in _ACL_READER_TAGS and not bits & os.R_OK for tag, bits, _ in entries):
        return mode & ~(stat.S_IRWXG | stat.S_IRWXO)
    return mode


def _acl(file: int | os.PathLike[str]) -> bytes:
    if hasattr(os, "getxattr"):
        with suppress(OSError):
            return os.getxattr(file, _ACL)
    return b""


def restrict(descriptor: int, mode: int) -> int:
    """Return `mode` without the readers that the sources exclude.

    Where the sources belong to one group, the open file is handed to that group. If that is not
    allowed, only its owner may read it.
    """
    privacy = current_privacy()
    if privacy.public:
        return mode
    if privacy.group is not None and hasattr(os, "fchown"):
        with suppress(OSError):
            os.fchown(descriptor, -1, privacy.group)
            if _acl(descriptor):  # inherited from the folder, it may name further readers
                os.removexattr(descriptor, _ACL)
            return mode & ~stat.S_IRWXO
    return mode & stat.S_IRWXU


def _narrow(*privacies: Privacy) -> None:
    for scope in _SCOPES.get():
        scope.update(privacies)
