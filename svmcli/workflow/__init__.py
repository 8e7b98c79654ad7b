"""Columns, recipe and SVM as one model: settings, fitting, predicting, evaluating, saving.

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
    "compare": "comparing",
    "split": "splitting",
    "prep": "preview",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(name)
