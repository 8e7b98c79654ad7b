"""Options that commands share, most of them made from the declarations of the settings.

Every value arrives as a flag or as text. The readers of the settings convert and check it.
"""

import inspect
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Annotated, Any

import typer

from svmcli.cli import console
from svmcli.cli.help import Help
from svmcli.settings.declared import SETTINGS, option_name
from svmcli.settings.values import ROWS
from svmcli.values import FLAG

_KEYWORD = inspect.Parameter.KEYWORD_ONLY


def argument(metavar: str, help: str) -> Any:
    return typer.Argument(metavar=metavar, help=help)


def option(*names: str, choices: Sequence[str] = (), metavar: str = "", **more: Any) -> Any:
    """Declare a flag or an option in an annotation. Shell completion offers `choices`."""
    offer = (lambda: list(choices)) if choices else None
    return typer.Option(*names, metavar=metavar or "|".join(choices), autocompletion=offer, **more)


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


def _setting_parameter(name: str) -> inspect.Parameter:
    """Return the function parameter from which Typer makes a setting's option."""
    setting = SETTINGS[name]
    kind = setting.kind
    flag = option_name(name)
    if kind is FLAG and setting.axis:
        flag += f"/--no-{flag[2:]}"
    shown = f" Default: {setting.default}." if type(setting.default) in (int, float, str) else ""
    declared = option(
        flag,
        *setting.aliases,
        help=setting.help + shown,
        metavar=kind.metavar,
        choices=kind.choices,
        rich_help_panel=setting.group,
    )
    held: Any = bool if kind is FLAG else list[str] if kind.many else str
    return inspect.Parameter(
        name, _KEYWORD, default=None, annotation=Annotated[held | None, declared]
    )


def with_settings(*names: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Add the named settings as options. Those that were given reach the command's `**options`."""

    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        *parameters, _ = inspect.signature(function).parameters.values()
        parameters += [_setting_parameter(name) for name in names if name != "data"]
        parameters.append(inspect.Parameter("help", _KEYWORD, default=False, annotation=Help))

        @wraps(function)
        def command(help: bool, **parsed: Any) -> None:
            given = {
                name: ",".join(value) if name in names and isinstance(value, list) else value
                for name, value in parsed.items()
                if value not in (None, [])
            }
            console.set_quiet(bool(given.get("quiet")))
            with console.despite_closed_pipe():
                function(**given)

        vars(command)["__signature__"] = inspect.Signature(parameters)
        command.__annotations__ = {each.name: each.annotation for each in parameters}
        return command

    return decorate
