"""Refusing, before it starts, work on a table that would exhaust the memory."""

from svmcli.errors import SvmError
from svmcli.host import available_memory

_SURELY_FITS = 2**28  # bytes; below this, asking for the free memory is not worth an import


def require_room(needed: int, work: str, cure: str, where: str | None = None) -> None:
    if needed > _SURELY_FITS and needed > (free := available_memory()):
        what = f"{work} needs {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB is free"
        raise SvmError(what, where, cure)
