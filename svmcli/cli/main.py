"""The entry point: builds the invoked command, and turns failures into exit statuses."""

import gc
import os
import sys
from collections.abc import Collection, Sequence
from importlib import import_module
from typing import Annotated

import typer

from svmcli import __version__
from svmcli.cli import console
from svmcli.cli.advice import error_text, options_of
from svmcli.cli.parsing import Command, Group, finish_with, with_optional_values
from svmcli.cli.signals import as_interrupted, unwinding_on_signals
from svmcli.errors import SvmError
from svmcli.files.privacy import privacy_scope

# Each name is a module of this package with a function `command`. Its docstring is the help: a
# summary, then examples on lines that start with "$ ".
COMMANDS = (
    "check",
    "fit",
    "tune",
    "evaluate",
    "compare",
    "predict",
    "inspect",
    "plot",
    "report",
    "split",
    "prep",
    "export",
)

BAD_INPUT = 2
INTERRUPTED = 130
# More than the imports create. They leave no garbage, and one pass over them takes 60 ms.
OBJECTS_BETWEEN_COLLECTIONS = 700_000


def _print_version(wanted: bool) -> None:
    if wanted:
        finish_with(f"svm {__version__}")


def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """A workbench for support vector machines.

    $ svm fit data/penguins.csv --holdout 0.2 -o penguins.svm
    $ svm evaluate penguins.svm
    $ svm predict penguins.svm data/penguins.csv
    """


def build(names: Sequence[str] = COMMANDS) -> Group:
    """Return the `svm` group with the given commands, importing only those."""
    app = typer.Typer(
        cls=Group,
        callback=_root,
        add_completion=len(names) > 1,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100},
    )
    for name in names:
        app.command(name, cls=Command)(import_module(f"svmcli.cli.{name}").command)
    group = typer.main.get_command(app)
    assert isinstance(group, Group)
    return group


def run(arguments: Sequence[str]) -> int:
    """Run one command line and return its exit status."""
    invoked = [name for name in arguments[:1] if name in COMMANDS]
    options: Collection[str] = ()
    try:
        with as_interrupted():
            group = build(invoked or COMMANDS)
            if invoked:
                options = options_of(group.commands[invoked[0]])
            words = with_optional_values(arguments or ["--help"])
            with console.session(options), privacy_scope():
                status = group.main(words, "svm", standalone_mode=False)
    except KeyboardInterrupt:
        status = INTERRUPTED
    except typer.TyperException as error:
        console.error(f"{error.format_message()} See 'svm {' '.join([*invoked, '--help'])}'.")
        return BAD_INPUT
    except SvmError as error:
        console.error(error_text(error, options))
        return BAD_INPUT
    except MemoryError:
        cure = "lower --memory, or use fewer rows, or fit with --approximate"
        console.error(error_text(SvmError("out of memory", cure=cure), options))
        return BAD_INPUT
    if status == INTERRUPTED:
        console.error("interrupted")
    return int(status or 0)


def main() -> None:
    """Run the process's own command line, and exit."""
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name) or open(os.devnull, "w")  # noqa: SIM115
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
        setattr(sys, name, stream)
    with unwinding_on_signals():
        status = run(sys.argv[1:])
    gc.freeze()  # spares the exit a last collection of every imported object
    sys.exit(status)
