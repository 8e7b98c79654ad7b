"""Columns, recipe and SVM as one model: settings, fitting, predicting, evaluating, saving.

The public names load on first use, so that a command imports only what it runs.
"""

from importlib import import_module
from typing import Any

_HOMES = {"fit": "fitting", "load": "fitted.model", "split": "splitting", "prep": "preview"}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(name)
