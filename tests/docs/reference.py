"""docs/reference.md, written from the declarations that the program itself reads."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from svmcli.cli.help import usage_of
from svmcli.cli.main import build
from svmcli.kernels import KERNELS
from svmcli.kernels.table import ALIASES
from svmcli.metrics.catalog import METRICS
from svmcli.settings.declared import SETTINGS, option_name
from svmcli.steps.catalog import STEPS
from svmcli.steps.engine.step import COLUMNS

PAGE = "docs/reference.md"

_OPENING = """\
<!-- Written by `make docs` from the declarations in the code. -->
# Reference

[Commands](#commands) · [Options and config keys](#options-and-config-keys) · [Steps](#steps) ·
[Kernels](#kernels) · [Metrics](#metrics)

## Commands

`svm COMMAND --help` says the same. `svm --version` prints the release, and
`svm --install-completion` sets up shell completion. [Output](output.md) has the exit statuses."""

_OPTIONS = """\
## Options and config keys

A config is a YAML file of these keys, given with `--config`. Options on the command line win. In
`svm tune`, a list or a range for a setting marked as an axis is [searched](tuning.md), and the key
`grid` may hold a list of blocks, each with its own axes."""


def _table(header: list[str], rows: Iterable[Iterable[str]]) -> str:
    lines = (" | ".join(cell.replace("|", r"\|") for cell in row) for row in [header, *rows])
    first, *rest = (f"| {line} |" for line in lines)
    return "\n".join([first, "|---" * len(header) + "|", *rest])


def _codes(names: Iterable[object]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _spelled(value: object) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(value)
    return f"{value:g}" if isinstance(value, float) else str(value).lower()


def examples(command) -> list[str]:
    return [line[2:] for line in command.help.splitlines() if line.startswith("$ ")]


def _is_shared(parameter) -> bool:
    return bool(parameter.rich_help_panel)


def _shared_options(command) -> str:
    """A whole group by its name, and part of one by its options."""
    parts = []
    taken = filter(_is_shared, command.params)
    for group, members in groupby(taken, lambda parameter: parameter.rich_help_panel):
        names = [option_name(parameter.name) for parameter in members]
        whole = len(names) == sum(setting.group == group for setting in SETTINGS.values())
        parts.append(f"[{group}](#{group.lower()})" if whole else _codes(names))
    return f"It also takes: {', '.join(parts)}."


def _commands(commands) -> Iterator[str]:
    for name, command in commands.items():
        yield f"### svm {name}"
        yield command.help.partition("\n$ ")[0].strip()
        yield "\n".join(["```text", *examples(command), "```"])
        own = [
            parameter
            for parameter in command.params
            if parameter.name != "help" and not _is_shared(parameter)
        ]
        yield _table(["Argument or option", "Meaning"], ([f"`{usage_of(p)}`", p.help] for p in own))
        yield _shared_options(command)


def _options(tune) -> Iterator[str]:
    parameters = {parameter.name: parameter for parameter in tune.params}
    for group, members in groupby(SETTINGS.items(), lambda item: item[1].group):
        yield f"### {group}"
        rows = [
            [
                f"`{usage_of(parameters[name])}`",
                _codes([name, *setting.keys]),
                parameters[name].help if _is_shared(parameters[name]) else setting.help,
                ", ".join(["axis"] * setting.axis + list(setting.tasks)),
            ]
            for name, setting in members
        ]
        yield _table(["Option", "Config key", "Meaning", "Axis; tasks"], rows)


def _steps() -> Iterator[str]:
    yield "## Steps"
    yield f"Every step of a [recipe](recipes.md) takes `columns`. {COLUMNS.help}."
    rows = ([f"`{name}`", ", ".join(step.takes), step.summary()] for name, step in STEPS.items())
    yield _table(["Step", "Takes", "What it does"], rows)
    rows = (
        [f"`{name}`", f"`{key}`", setting.expects, _spelled(setting.default), setting.help]
        for name, step in STEPS.items()
        for key, setting in step.settings.items()
    )
    yield _table(["Step", "Setting", "Value", "Default", "Meaning"], rows)


def _kernels() -> Iterator[str]:
    yield "## Kernels"
    yield "x and z are two rows, and d is their distance. [Kernels](kernels.md) has the details."
    rows = (
        [
            _codes([name, *(alias for alias, meant in ALIASES.items() if meant == name)]),
            kind.takes,
            kind.summary,
            ", ".join(f"`{key}` ({_spelled(value)})" for key, value in kind.defaults.items()),
        ]
        for name, kind in KERNELS.items()
    )
    yield _table(["Kernel", "Takes", "Value", "Settings (default)"], rows)


def _metrics() -> Iterator[str]:
    yield "## Metrics"
    yield "[Metrics](metrics.md) has the details and the intervals."
    better = {1: "larger", -1: "smaller", 0: ""}
    rows = (
        [f"`{name}`", metric.task, metric.summary, better[metric.direction], metric.needs]
        for name, metric in METRICS.items()
    )
    yield _table(["Metric", "Task", "Meaning", "Better", "Computed from"], rows)


def reference() -> str:
    commands = build().commands
    parts = [_OPENING, *_commands(commands), _OPTIONS, *_options(commands["tune"])]
    return "\n\n".join([*parts, *_steps(), *_kernels(), *_metrics()]) + "\n"
