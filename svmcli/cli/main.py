"""The entry point: builds the invoked command, and turns failures into exit statuses."""

import gc
import os
import re
import sys
from collections.abc import Collection, Sequence
from importlib import import_module
from itertools import pairwise
from typing import Any, cast

import typer
from typer.core import TyperGroup

from svmcli.cli import console
from svmcli.cli.help import Help, Version
from svmcli.cli.signals import as_interrupted, unwinding_on_signals
from svmcli.errors import Cure, SvmError
from svmcli.files.privacy import privacy_scope

# The module of this package that has each command's function, such as `svm_fit`. Its docstring is
# the help: a summary, then examples on lines that start with "$ ".
COMMANDS = {
    **dict.fromkeys(["check", "fit", "tune"], "fitting"),
    **dict.fromkeys(["evaluate", "compare"], "scoring"),
    "predict": "predict",
    **dict.fromkeys(["inspect", "plot", "report"], "explaining"),
    **dict.fromkeys(["split", "prep", "export"], "converting"),
}

INTERRUPTED = 130
_RANK = r"auto|-?[\d.]+"
# More than the imports create. They leave no garbage, and one pass over them takes 60 ms.
OBJECTS_BETWEEN_COLLECTIONS = 700_000
OUT_OF_MEMORY = SvmError(
    "out of memory",
    cure=[
        Cure("--memory", "lower --memory"),
        Cure(None, "use fewer rows"),
        Cure("--approximate", "add --approximate"),
    ],
)


def _svm(version: Version = False, help: Help = False) -> None:
    """A workbench for support vector machines.

    $ svm fit data/penguins.csv --holdout 0.2 -o penguins.svm
    $ svm evaluate penguins.svm
    $ svm predict penguins.svm data/penguins.csv
    """


def build(names: Collection[str] = COMMANDS) -> TyperGroup:
    """Return the `svm` group with the given commands, importing only those."""
    app = typer.Typer(
        callback=_svm, add_completion=len(names) > 1, context_settings={"help_option_names": []}
    )
    for name in names:
        module = import_module(f"svmcli.cli.{COMMANDS[name]}")
        app.command(name)(getattr(module, f"svm_{name}"))
    return cast(TyperGroup, typer.main.get_command(app))


def _with_optional_values(arguments: Sequence[str]) -> list[str]:
    """Give a bare `--approximate` its value, since Typer has no option whose value is optional."""
    return [
        f"{word}=auto" if word == "--approximate" and not re.fullmatch(_RANK, following) else word
        for word, following in pairwise([*arguments, ""])
    ]


def options_of(command: Any) -> set[str]:
    """Return every spelling of a command's options."""
    return {name for each in command.params for name in [*each.opts, *each.secondary_opts]}


def run(arguments: Sequence[str]) -> int:
    """Run one command line and return its exit status."""
    invoked = [name for name in arguments[:1] if name in COMMANDS]
    options: Collection[str] = ()
    try:
        with as_interrupted():
            group = build(() if arguments == ["--version"] else invoked or COMMANDS)
            if invoked:
                options = options_of(group.commands[invoked[0]])
            words = _with_optional_values(arguments or ["--help"])
            with console.session(options, details=invoked == ["check"]), privacy_scope():
                status = group.main(words, "svm", standalone_mode=False) or 0
        if status != INTERRUPTED:  # which Typer returns for a KeyboardInterrupt
            return status
        raise KeyboardInterrupt
    except KeyboardInterrupt:
        console.error("interrupted")
        return INTERRUPTED
    except typer.TyperException as error:
        console.error(f"{error.format_message()} See 'svm {' '.join([*invoked, '--help'])}'.")
    except SvmError as error:
        console.error(str(error.for_options(options)))
        return error.exit_status
    except MemoryError:
        console.error(str(OUT_OF_MEMORY.for_options(options)))
    return SvmError.exit_status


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
