"""How typer parses and documents our commands: help that opens with an example, values as text."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from svmcli.cli import console
from svmcli.files.atomic import atomic_write


def with_optional_values(arguments: Sequence[str]) -> list[str]:
    """Give a bare `--approximate` its value, since typer has no option whose value is optional."""
    following = [*arguments[1:], ""]
    return [
        "--approximate=auto" if word == "--approximate" and not _is_rank(after) else word
        for word, after in zip(arguments, following, strict=True)
    ]


def _is_rank(word: str) -> bool:
    return re.fullmatch(r"auto|-?[\d.]+", word) is not None


def _write_help(self: Any, ctx: Any, formatter: Any) -> None:
    lines = self.help.splitlines()
    with formatter.section("Examples"):
        for line in lines:
            if line.startswith("$ "):
                formatter.write(f"  {line[2:]}\n")
    formatter.write_paragraph()
    self.format_usage(ctx, formatter)
    formatter.write_paragraph()
    formatter.write_text("\n".join(line for line in lines if not line.startswith("$ ")).strip())
    self.format_options(ctx, formatter)


def _as_typed(parameter: Any, context: Any, value: Any) -> Any:
    if value is None and parameter.required:
        is_option = parameter.param_type_name == "option"
        context.fail(f"Missing {parameter.opts[0] if is_option else parameter.metavar}.")
    return value


def finish_with(text: str) -> None:
    """Print the help or the version, with a result's manners on a closed pipe or a full disk."""
    with console.despite_closed_pipe(), atomic_write("-") as stream:
        stream.write(f"{text}\n".encode())
    raise typer.Exit


def _show_help(ctx: Any, parameter: Any, wanted: bool) -> None:
    if wanted and not ctx.resilient_parsing:
        finish_with(ctx.get_help())


def _help_option(self: Any, ctx: Any) -> Any:
    """With a default of False rather than None, typer passes the flag on unconverted."""
    option = TyperCommand.get_help_option(self, ctx)
    if option is not None:
        option.default = False
        option.callback = _show_help
    return option


class Group(TyperGroup):
    format_help = _write_help
    get_help_option = _help_option


class Command(TyperCommand):
    """A command whose parameters are flags or text, which the settings' own readers convert.

    Passing them on as typed saves loading pydantic, an eighth of the time of a small `predict`.
    """

    format_help = _write_help
    get_help_option = _help_option

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for parameter in self.params:
            parameter.process_value = partial(_as_typed, parameter)  # type: ignore[method-assign]

    def invoke(self, ctx: Any) -> Any:
        with console.despite_closed_pipe():
            return super().invoke(ctx)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        groups: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                fallback = f"{parameter.param_type_name.title()}s"
                title = getattr(parameter, "rich_help_panel", None) or fallback
                name = record[0].removesuffix(" <str>")
                groups.setdefault(title, []).append((name, record[1]))
        for title, records in groups.items():
            with formatter.section(title):
                formatter.write_dl(records)
