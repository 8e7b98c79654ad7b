"""Make a command's options from its annotations and from the declarations of the settings.

Every value arrives as a flag or as text. The readers of the settings convert and check it.
"""

import inspect
from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Annotated, Any, get_args

import click

from svmcli.cli import console
from svmcli.cli.help import Argument, Option
from svmcli.settings.declared import SETTINGS, option_name, settings_in
from svmcli.settings.values import ROWS
from svmcli.values import FLAG

READING = settings_in("Reading")
RESOURCES = ["jobs", "memory", "device"]
PRINTING = ["format", "quiet"]


def argument(metavar: str, help: str) -> Callable[..., click.Parameter]:
    """Declare a positional argument in an annotation."""

    def make(name: str, held: Any, required: bool) -> Argument:
        count = -1 if held == list[str] else 1
        shown = metavar if required else f"[{metavar}]"
        made = Argument([name], required, nargs=count, metavar=shown, shell_complete=_offer(()))
        made.help = help
        return made

    return make


def option(
    *spellings: str, help: str, metavar: str | None = None, choices: Sequence[str] = ()
) -> Callable[..., Option]:
    """Declare a flag or an option in an annotation. Shell completion offers `choices`."""

    def make(name: str, held: Any, required: bool, **more: Any) -> Option:
        if held is bool:
            return Option([name, *spellings], is_flag=True, default=None, help=help)
        return Option(
            [name, *spellings],
            required=required,
            multiple=held in (list[str], list[str] | None),
            metavar=metavar or "|".join(choices) or None,
            help=help,
            shell_complete=_offer(choices),
            **more,
        )

    return make


def _offer(choices: Sequence[str]) -> Callable[..., Any]:
    """Return what completes a value: one of the choices, or else a file's name."""
    if choices:
        return click.Choice(choices).shell_complete
    return click.Path().shell_complete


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


def _setting_option(name: str) -> Option:
    setting = SETTINGS[name]
    kind = setting.kind
    flag = option_name(name)
    if kind is FLAG and setting.axis:
        flag += f"/--no-{flag[2:]}"
    shown = f" Default: {setting.default}." if type(setting.default) in (int, float, str) else ""
    make = option(
        flag,
        *setting.aliases,
        help=setting.help + shown,
        metavar=kind.metavar,
        choices=kind.choices,
    )
    if name == "approximate":  # its value may be left out
        make = partial(make, is_flag=False, flag_value="auto")
    made = make(name, bool if kind is FLAG else list[str] if kind.many else str, False)
    made.section = setting.group
    return made


def with_settings(*names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Give a command its `parameters`: the annotated ones, then an option for each named setting.

    The settings that were given reach the command's `**options`.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        own = []
        for name, parameter in inspect.signature(function).parameters.items():
            if parameter.kind is not parameter.VAR_KEYWORD:
                held, make = get_args(parameter.annotation)
                own.append(make(name, held, parameter.default is parameter.empty))
        added = [_setting_option(name) for name in names if name != "data"]

        @wraps(function)
        def command(**parsed: Any) -> None:
            given = {}
            for name, value in parsed.items():
                if isinstance(value, tuple) and value:
                    given[name] = ",".join(value) if name in names else list(value)
                elif value not in (None, ()):
                    given[name] = value
            console.set_quiet(bool(given.get("quiet")))
            with console.despite_closed_pipe():
                function(**given)

        vars(command)["parameters"] = [*own, *added]
        return command

    return decorate
