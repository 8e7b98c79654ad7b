"""Reading and writing YAML 1.2 as plain values, and remembering the line of each."""

import io
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from svmcli.errors import SvmError
from svmcli.files.atomic import atomic_write
from svmcli.files.streams import open_input, source_name, to_utf8

MAX_BYTES = 2**20
MAX_NESTING = 32
MAX_ALIASES = 200
MAX_VALUES = 50_000
"""Counted with aliases expanded, which bounds what a few nested aliases can multiply into."""

Keys = tuple[str | int, ...]
_TAG = "tag:yaml.org,2002:"
_CONVERTED_TAGS = [_TAG + name for name in ("int", "float", "bool", "null")]
_TEXT_TAGS = [_TAG + name for name in ("str", "timestamp", "value", "merge")]
_ALLOWED_TAGS = {None, "!", _TAG + "seq", _TAG + "map", *_CONVERTED_TAGS, *_TEXT_TAGS}


class _Scalar(str):
    """A number, truth value or null as it was written, with its `value`."""

    value: Any


@dataclass(frozen=True)
class Document:
    """The content of a YAML file.

    data: dicts, lists, numbers, booleans, None and text; None for an empty file. Keys are always
        text as written, so that labels such as `01` or `true` survive as keys.
    lines: the line of each value, by its path of keys.
    written: the text of each scalar, for values that are labels (`positive: +1`).
    """

    data: Any
    source: str
    lines: dict[Keys, int]
    written: dict[Keys, str]

    def where(self, keys: Iterable[str | int] = ()) -> str:
        """Return `file, line N` for the value at this path, or of the nearest one above it."""
        path = tuple(keys)
        while path and path not in self.lines:
            path = path[:-1]
        return f"{self.source}, line {self.lines[path]}" if path else self.source


def read_yaml(path: str | Path) -> Document:
    """Read a YAML file, refusing one that is too large, too deep, or has other than plain tags."""
    from ruamel.yaml import YAML, YAMLError

    source = source_name(path)
    with open_input(path) as stream:
        data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise SvmError(f"a config may have at most {MAX_BYTES:,} bytes", source, "shorten it")
    text = to_utf8(data, None, source).decode().replace("\u00a0", " ")  # as copied from a web page
    try:
        with warnings.catch_warnings(action="ignore"):
            _check_events(YAML().parse(text), source)
            loaded = _loader().load(text)
    except SvmError:
        raise
    except (YAMLError, AssertionError, OverflowError, ValueError) as error:
        # ruamel lets the last three out for an unknown %YAML version or a bad \U escape.
        raise _syntax_error(error, text, source) from error
    document = Document(None, source, {}, {})
    return document if loaded is None else replace(document, data=_plain(loaded, (), document))


def yaml_text(data: Any) -> str:
    """Return plain values as YAML, in their own order, with lists of scalars on one line."""
    from ruamel.yaml import YAML
    from ruamel.yaml.representer import SafeRepresenter

    class BlockMappings(SafeRepresenter):
        def ignore_aliases(self, data: Any) -> bool:
            return True

        def represent_mapping(self, tag: Any, mapping: Any, flow_style: Any = None) -> Any:
            return super().represent_mapping(tag, mapping, flow_style=False)

    yaml = YAML(typ="safe", pure=True)
    yaml.Representer = BlockMappings
    yaml.representer.sort_base_mapping_type_on_output = False
    stream = io.StringIO()
    yaml.dump(data, stream)
    return stream.getvalue()


def write_yaml(path: str | Path, data: Any, heading: str = "") -> None:
    """Write plain values atomically, after the comment lines in `heading`."""
    with atomic_write(path) as stream:
        stream.write((heading + yaml_text(data)).encode())


def _loader() -> Any:
    """Return ruamel's round-trip loader, changed to keep the text of every scalar."""
    from ruamel.yaml import YAML, RoundTripConstructor, SafeConstructor
    from ruamel.yaml.constructor import ConstructorError

    class Constructor(RoundTripConstructor):
        def construct_with_text(self, node: Any) -> _Scalar:
            scalar = _Scalar(self.construct_scalar(node))
            convert = getattr(SafeConstructor, "construct_yaml_" + node.tag.removeprefix(_TAG))
            try:
                scalar.value = convert(self, node)
            except (ValueError, LookupError) as error:
                problem = f"cannot read {scalar[:40]!r}"
                raise ConstructorError(problem=problem, problem_mark=node.start_mark) from error
            return scalar

    for tag in _CONVERTED_TAGS:
        Constructor.add_constructor(tag, Constructor.construct_with_text)
    for tag in _TEXT_TAGS:
        Constructor.add_constructor(tag, SafeConstructor.construct_scalar)
    yaml = YAML()
    yaml.Constructor = Constructor
    return yaml


def _plain(value: Any, keys: Keys, document: Document) -> Any:
    """Return a loaded value in Python's own types, and record its lines and its written texts."""
    _check_limits(len(keys), len(document.lines), document.where(keys))
    if not isinstance(value, dict | list):
        document.written[keys] = str(value)
        return value.value if isinstance(value, _Scalar) else str(value)
    items = {}
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if not isinstance(key, str | int):
            raise SvmError("a key must be a plain name", document.where(keys), "check the brackets")
        name = key if isinstance(key, int) else str(key)
        document.lines[*keys, name] = value.lc.line + 1
        with suppress(KeyError, TypeError):  # a key that << has merged in has no line of its own
            line, _ = value.lc.key(key) if isinstance(value, dict) else value.lc.item(key)
            document.lines[*keys, name] = line + 1
        items[name] = _plain(item, (*keys, name), document)
    return items if isinstance(value, dict) else list(items.values())


def _check_events(events: Iterable[Any], source: str) -> None:
    """Refuse a tag or a passed limit while parsing, before anything is built."""
    from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent, NodeEvent

    depth = 0
    count = 0
    aliases = 0
    for event in events:
        where = f"{source}, line {event.start_mark.line + 1}"
        depth += isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)
        count += isinstance(event, NodeEvent)
        aliases += isinstance(event, AliasEvent)
        if aliases > MAX_ALIASES:
            raise SvmError(f"a config may have at most {MAX_ALIASES} aliases", where, "use fewer")
        _check_limits(depth, count, where)
        if getattr(event, "tag", None) not in _ALLOWED_TAGS:
            cure = "put a value that starts with ! in quotes"
            raise SvmError(f"the tag {event.tag} is not allowed", where, cure)


def _check_limits(depth: int, count: int, where: str) -> None:
    if depth > MAX_NESTING:
        raise SvmError(f"nesting passes the limit of {MAX_NESTING} levels", where, "flatten it")
    if count > MAX_VALUES:
        what = f"the config passes the limit of {MAX_VALUES:,} values, with aliases expanded"
        raise SvmError(what, where, "use ranges and globs")


def _syntax_error(error: Exception, text: str, source: str) -> SvmError:
    problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
    mark = getattr(error, "problem_mark", None)
    line = mark.line if mark else text.count("\n", 0, getattr(error, "position", 0))
    cure = "check the indentation, colons, brackets and quotes"
    if "\\t" in problem:
        cure = "indent with spaces, not tabs"
    elif "duplicate key" in problem:
        cure = "keep one"
    elif "alias" in problem or "escape" in problem:
        cure = "put a value that starts with * or holds \\ in single quotes"
    return SvmError(f"not valid YAML: {problem}", f"{source}, line {line + 1}", cure)
