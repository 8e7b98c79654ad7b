"""Help that opens with examples, the version, and shell completion."""

import os
from pathlib import Path

import click
from click.shell_completion import get_completion_class

from svmcli import __version__
from svmcli.cli import console
from svmcli.errors import SvmError, listed
from svmcli.files.outputs import open_output

# Where each shell looks for the completions of a command, under the home folder.
COMPLETION_FILES = {
    "bash": ".local/share/bash-completion/completions/svm",
    "zsh": ".zfunc/_svm",
    "fish": ".config/fish/completions/svm.fish",
}


class Option(click.Option):
    """An option that the help lists under the title `section`."""

    section = "Options"


class Argument(click.Argument):
    """An argument with a line of help."""

    help = ""


class Command(click.Command):
    """A command whose docstring is its help. Lines that start with "$ " are examples."""

    def format_help(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        lines = (self.help or "").splitlines()
        with formatter.section("Examples"):
            for line in lines:
                if line.startswith("$ "):
                    formatter.write(f"  {line[2:]}\n")
        formatter.write_paragraph()
        self.format_usage(ctx, formatter)
        formatter.write_paragraph()
        formatter.write_text("\n".join(line for line in lines if not line.startswith("$ ")).strip())
        for title, records in self.sections(ctx).items():
            with formatter.section(title):
                formatter.write_dl(records, col_max=26)

    def sections(self, ctx: click.Context) -> dict[str, list[tuple[str, str]]]:
        """Return the usage and the meaning of each parameter, by the title of its section."""
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.params:
            if isinstance(parameter, Argument):
                sections.setdefault("Arguments", []).append(
                    (parameter.metavar or "", parameter.help)
                )
            elif record := parameter.get_help_record(ctx):
                sections.setdefault(getattr(parameter, "section", "Options"), []).append(record)
        return dict(
            sorted(sections.items(), key=lambda item: item[0] not in ("Arguments", "Options"))
        )


class Group(Command, click.Group):
    """The `svm` command itself."""

    def sections(self, ctx: click.Context) -> dict[str, list[tuple[str, str]]]:
        summaries = [
            (name, (command.help or "").splitlines()[0]) for name, command in self.commands.items()
        ]
        return {"Commands": summaries, **super().sections(ctx)}


def _install_completion(ctx: click.Context) -> str:
    shell = Path(os.environ.get("SHELL", "")).name
    completion = get_completion_class(shell)
    if completion is None or shell not in COMPLETION_FILES:
        raise SvmError(f"completion is for {listed(COMPLETION_FILES)}, and $SHELL is none of them")
    path = Path.home() / COMPLETION_FILES[shell]
    path.parent.mkdir(parents=True, exist_ok=True)
    with open_output(path) as stream:
        stream.write(completion(ctx.command, {}, "svm", "_SVM_COMPLETE").source().encode())
    step = f"add {path.parent} to fpath, and " if shell == "zsh" else ""
    return f"wrote {path}; {step}start a new shell"


# Flags that print one text and end the command: their spellings, help, and the text.
_FINAL_FLAGS = {
    "help": (["--help", "-h"], "Show this help.", click.Context.get_help),
    "version": (["--version"], "Show the version.", lambda ctx: f"svm {__version__}"),
    "completion": (["--install-completion"], "Set up shell completion.", _install_completion),
}


def final_flag(name: str) -> click.Option:
    """Return one of those flags. A closed pipe or a full disk ends it as for any result."""
    spellings, help, make_text = _FINAL_FLAGS[name]

    def finish(ctx: click.Context, parameter: click.Parameter, wanted: bool) -> None:
        if wanted and not ctx.resilient_parsing:
            text = make_text(ctx)
            with console.despite_closed_pipe(), open_output("-") as stream:
                stream.write(f"{text}\n".encode())
            ctx.exit()

    return click.Option(
        spellings, is_flag=True, is_eager=True, expose_value=False, callback=finish, help=help
    )
