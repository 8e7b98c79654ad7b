"""Adapt typer to our commands: help opens with an example, and option values stay text."""

import re
from collections.abc import Sequence
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from svmcli.cli import console
from svmcli.files.atomic import atomic_write


def with_optional_values(arguments: Sequence[str]) -> list[str]:
    """Give a bare `--approximate` its value, since typer has no option whose value is optional."""
    following = [*arguments[1:], ""]
    return [
        "--approximate=auto" if word == "--approximate" and not _is_rank(next_word) else word
        for word, next_word in zip(arguments, following, strict=True)
    ]


def _is_rank(word: str) -> bool:
    return re.fullmatch(r"auto|-?[\d.]+", word) is not None


def finish_with(text: str) -> None:
    """Print the help or the version and exit. A closed pipe or a full disk ends as for a result."""
    with console.despite_closed_pipe(), atomic_write("-") as stream:
        stream.write(f"{text}\n".encode())
    raise typer.Exit


def _show_help(ctx: Any, parameter: Any, wanted: bool) -> None:
    if wanted and not ctx.resilient_parsing:
        finish_with(ctx.get_help())


class _HelpWithExamples:
    """Formats a docstring as help. Its lines that start with "$ " are examples, and come first."""

    def format_help(self: Any, ctx: Any, formatter: Any) -> None:
        lines = (self.help or "").splitlines()
        examples = [line.removeprefix("$ ") for line in lines if line.startswith("$ ")]
        description = "\n".join(line for line in lines if not line.startswith("$ "))
        with formatter.section("Examples"):
            for example in examples:
                formatter.write(f"  {example}\n")
        formatter.write_paragraph()
        self.format_usage(ctx, formatter)
        formatter.write_paragraph()
        formatter.write_text(description.strip())
        self.format_options(ctx, formatter)

    def get_help_option(self, ctx: Any) -> Any:
        option = super().get_help_option(ctx)  # type: ignore[misc]
        if option is not None:
            option.default = False  # typer would load pydantic to convert None
            option.callback = _show_help
        return option


class Group(_HelpWithExamples, TyperGroup):
    """The `svm` command itself."""


class Command(_HelpWithExamples, TyperCommand):
    """A command whose parameters are flags or text, which the settings' own readers convert."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Pass the values on as typed.

        Typer's conversion would load pydantic, which adds a fifth to a small `predict`.
        """
        if ctx.resilient_parsing:  # shell completion
            return super().parse_args(ctx, args)
        typed, extra, _ = self.make_parser(ctx).parse_args(args)
        _show_help(ctx, None, bool(typed.get("help")))
        for parameter in self.params:
            value = typed.get(parameter.name or "")
            if value not in (None, ()):
                ctx.params[parameter.name] = value
            elif parameter.required:
                is_option = parameter.param_type_name == "option"
                ctx.fail(f"Missing {parameter.opts[0] if is_option else parameter.metavar}.")
        if extra:
            ctx.fail(f"Got unexpected extra argument(s) ({' '.join(extra)}).")
        return []

    def invoke(self, ctx: Any) -> Any:
        with console.despite_closed_pipe():
            return super().invoke(ctx)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """List the options under the titles of their groups."""
        groups: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for parameter in self.get_params(ctx):
            record = parameter.get_help_record(ctx)
            if record is not None:
                default_title = f"{parameter.param_type_name.title()}s"
                title = getattr(parameter, "rich_help_panel", None) or default_title
                usage, description = record
                groups.setdefault(title, []).append((usage.removesuffix(" <str>"), description))
        for title, records in groups.items():
            with formatter.section(title):
                formatter.write_dl(records)
