"""Refusing work that would exhaust the memory, before it starts."""

from svmcli.errors import SvmError
from svmcli.runtime.host import available_memory

_SURELY_FITS_BYTES = 2**28  # below this, asking for the free memory is not worth an import


def require_room(needed: int, work: str, cure: str, where: str | None = None) -> None:
    """Raise an error if `work`, such as "reading this", needs more bytes than are free."""
    if needed <= _SURELY_FITS_BYTES:
        return
    free = available_memory()
    if needed > free:
        what = f"{work} needs {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB is free"
        raise SvmError(what, where, cure)
