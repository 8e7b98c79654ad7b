"""Options that commands share, made from the declarations of the settings."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

from svmcli.cli import console
from svmcli.settings.declared import SETTINGS, Option, option_name, settings_in
from svmcli.settings.values import ROWS
from svmcli.values import FLAG

READING = settings_in("Reading")
RESOURCES = ["jobs", "memory", "device"]
PRINTING = ["format", "quiet"]


def argument(metavar: str, help: str) -> Any:
    return typer.Argument(metavar=metavar, help=help, show_default=False)


def option(*names: str, help: str, metavar: str | None = None, choices: Any = ()) -> Any:
    """Declare a flag, or an option that arrives as text. Shell completion offers `choices`."""
    if choices and metavar is None:
        metavar = "|".join(choices)
    return typer.Option(
        *names,
        help=help,
        metavar=metavar,
        show_default=False,
        autocompletion=(lambda: list(choices)) if choices else None,
    )


ModelFile = Annotated[str, argument("MODEL", "A model written by fit or tune.")]
DataFile = Annotated[str, argument("DATA", "A table, or - for standard input.")]
OptionalData = Annotated[str | None, argument("DATA", "A table, or - for standard input.")]
ConfigFile = Annotated[
    str | None, option("--config", "-c", metavar="FILE", help="A YAML file of these options.")
]
OutputFile = Annotated[
    str | None,
    option("--output", "-o", metavar="FILE", help="Write here; the extension gives the format."),
]
ChosenRows = Annotated[
    str | None,
    option("--rows", choices=ROWS.choices, help="Which rows of DATA. Default: the unseen ones."),
]
ChosenColumns = Annotated[
    str | None, option("--columns", metavar="COLUMNS", help="The columns to show, with commas.")
]
Shuffles = Annotated[
    str | None, option("--repeats", metavar="N", help="Shuffles for importance. Default: 5.")
]


def _parameter(name: str, setting: Option) -> inspect.Parameter:
    """Return the function parameter from which typer makes a setting's option."""
    flag = option_name(name)
    kind = setting.kind
    if kind is FLAG and setting.axis:
        flag += f"/--no-{flag[2:]}"
    shown = f" Default: {setting.default}." if type(setting.default) in (int, float, str) else ""
    info = option(
        flag,
        *setting.aliases,
        help=setting.help + shown,
        metavar=kind.metavar or None,
        choices=kind.choices,
    )
    info.rich_help_panel = setting.group
    held: Any = bool if kind is FLAG else list[str] if kind.many else str
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[held | None, info]
    )


def with_settings(*names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Add the named settings as options. Those that were given reach the command's `**options`.

    They arrive as typed; `workflow.settings.config` reads and checks them.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        own = [
            parameter
            for parameter in inspect.signature(function).parameters.values()
            if parameter.kind is not inspect.Parameter.VAR_KEYWORD
        ]
        added = [_parameter(name, SETTINGS[name]) for name in names if name != "data"]

        @wraps(function)
        def command(**given: Any) -> Any:
            for parameter in added:
                value = given.pop(parameter.name)
                if value not in (None, (), []):
                    many = SETTINGS[parameter.name].kind.many
                    given[parameter.name] = ",".join(value) if many else value
            console.set_quiet(bool(given.get("quiet")))
            return function(**given)

        command.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        command.__annotations__ = {each.name: each.annotation for each in [*own, *added]}
        return command

    return decorate
