"""A fast workbench for support vector machines.

`fit`, `tune` and `load` return a `Model`, and `check` shows how a table will be read.
The public names load on first use, so that the command starts without numba or scikit-learn.
"""

from importlib import import_module
from typing import Any

__version__ = "0.4.0"

# The module that defines each public name.
_MODULES = {
    "SvmError": "errors",
    "load": "workflow",
    "check": "workflow",
    "fit": "workflow",
    "tune": "workflow",
    "compare": "workflow",
    "Model": "workflow",
    "AutoSVC": "estimators.auto",
    "AutoSVR": "estimators.auto",
    "SVC": "estimators",
    "NuSVC": "estimators",
    "SVR": "estimators",
    "NuSVR": "estimators",
    "OneClassSVM": "estimators",
}
_PACKAGES = ("explain", "export", "metrics", "report", "workflow")
__all__ = list(_MODULES)


def __dir__() -> list[str]:
    return [*_MODULES, *_PACKAGES, "__version__"]


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"svmcli.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module 'svmcli' has no attribute {name!r}")
    return getattr(import_module(f"svmcli.{_MODULES[name]}"), name)
