"""Show the settings that a public call takes as `**settings` in its signature and its help."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from svmcli.settings.declared import SETTINGS

Function = TypeVar("Function", bound=Callable[..., Any])


def with_keywords(names: Iterable[str]) -> Callable[[Function], Function]:
    """Return a decorator that lists these settings for `help` and for completion in a notebook."""

    def decorate(function: Any) -> Any:
        signature = inspect.signature(function)
        *own, _ = signature.parameters.values()
        added = {name: SETTINGS[name] for name in names if name not in signature.parameters}
        keywords = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=option.default)
            for name, option in added.items()
        ]
        function.__signature__ = signature.replace(parameters=[*own, *keywords])
        lines = [f"{name}: {option.help}" for name, option in added.items()]
        function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", *lines])
        return function

    return decorate
