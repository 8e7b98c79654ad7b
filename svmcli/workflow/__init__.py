"""The public calls, one for each command.

The public names load on first use, so that a command imports only what it runs.
"""

from importlib import import_module
from typing import Any

# The module that defines each public name.
_MODULES = {
    "check": "checking",
    "fit": "fitting",
    "tune": "searching",
    "load": "model",
    "Model": "model",
    "compare": "comparing",
    "split": "splitting",
    "prep": "preview",
}
__all__ = list(_MODULES)


def __dir__() -> list[str]:
    return list(_MODULES)


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(name)
