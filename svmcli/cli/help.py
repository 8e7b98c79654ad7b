"""Help that opens with examples and is never cut off, and the version."""

import shutil
import textwrap
from typing import Annotated, Any

import typer

from svmcli import __version__
from svmcli.cli import console
from svmcli.files.outputs import open_output

MAX_WIDTH = 100
INDENT = " " * 30


def usage_of(parameter: Any) -> str:
    """Return an argument or an option as a user writes it, such as `--output, -o FILE`."""
    if parameter.param_type_name == "argument":
        return parameter.metavar if parameter.required else f"[{parameter.metavar}]"
    names = ", ".join([*parameter.opts, *parameter.secondary_opts])
    return names if parameter.is_flag else f"{names} {parameter.metavar or 'TEXT'}"


def help_text(ctx: typer.Context) -> str:
    """Return a command's help. The lines of its docstring that start with "$ " are examples."""
    width = min(max(shutil.get_terminal_size().columns, 50), MAX_WIDTH)
    description, *examples = (ctx.command.help or "").split("\n$ ")
    sections: dict[str, dict[str, str]] = {"Commands": {}, "Arguments": {}, "Options": {}}
    for name, command in getattr(ctx.command, "commands", {}).items():
        sections["Commands"][name] = command.help.splitlines()[0]
    parameters: list[Any] = ctx.command.params
    for parameter in parameters:
        title = parameter.rich_help_panel or f"{parameter.param_type_name.title()}s"
        sections.setdefault(title, {})[usage_of(parameter)] = parameter.help
    words = " ".join(sections["Arguments"]) or "COMMAND"
    paragraphs = [
        "\n  ".join(["Examples:", *examples]),
        f"Usage: {ctx.command_path} {words} [OPTIONS]",
    ]
    paragraphs += [textwrap.fill(each, width) for each in description.strip().split("\n\n")]
    for title, entries in sections.items():
        if entries:
            lines = [_entry(usage, meaning, width) for usage, meaning in entries.items()]
            paragraphs.append("\n".join([f"{title}:", *lines]))
    return "\n\n".join(paragraphs)


def _entry(usage: str, meaning: str, width: int) -> str:
    text = textwrap.fill(meaning, width, initial_indent=INDENT, subsequent_indent=INDENT)
    head = f"  {usage}  "
    return head + text[len(head) :] if len(head) <= len(INDENT) else f"  {usage}\n{text}"


def _finish(ctx: typer.Context, parameter: typer.CallbackParam, wanted: bool) -> None:
    """Print the help or the version. A closed pipe or a full disk ends it as for any result."""
    if wanted and not ctx.resilient_parsing:
        text = help_text(ctx) if parameter.name == "help" else f"svm {__version__}"
        with console.despite_closed_pipe(), open_output("-") as stream:
            stream.write(f"{text}\n".encode())
        raise typer.Exit


Help = Annotated[
    bool, typer.Option("--help", "-h", help="Show this help.", callback=_finish, is_eager=True)
]
Version = Annotated[
    bool, typer.Option("--version", help="Show the version.", callback=_finish, is_eager=True)
]
