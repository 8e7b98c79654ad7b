"""Reading and writing YAML 1.2 as plain values, and remembering the line of each."""

import io
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from svmcli.errors import SvmError
from svmcli.files.atomic import atomic_write
from svmcli.files.streams import open_input, source_name, to_utf8

MAX_BYTES = 2**20
MAX_NESTING = 32
MAX_VALUES = 50_000
"""Counted with aliases expanded, which bounds what a few nested aliases can multiply into."""

Keys = tuple[str | int, ...]
_TAG = "tag:yaml.org,2002:"
_CONVERTED = {_TAG + name for name in ("int", "float", "bool", "null")}
_KEPT_AS_TEXT = {_TAG + name for name in ("str", "timestamp", "value")}
_COLLECTIONS = {_TAG + "seq", _TAG + "map"}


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
            _check_size(YAML(typ="safe", pure=True).parse(text), source)
            yaml = YAML(typ="safe", pure=True)
            root = yaml.compose(text)
            builder = _Builder(source, yaml.constructor)
            value = None if root is None else builder.build(root, (), 0)
    except SvmError:
        raise
    except (YAMLError, AssertionError, OverflowError, ValueError) as error:
        # ruamel lets the last three out for an unknown %YAML version or a bad \U escape.
        raise _syntax_error(error, text, source) from error
    return Document(value, source, builder.lines, builder.written)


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


def _check_size(events: Iterable[Any], source: str) -> None:
    """Stop at a limit while parsing, before any recursion."""
    from ruamel.yaml.events import CollectionEndEvent, CollectionStartEvent, NodeEvent

    depth = 0
    count = 0
    for event in events:
        depth += isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)
        count += isinstance(event, NodeEvent)
        _check_limits(depth, count, f"{source}, line {event.start_mark.line + 1}")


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
    elif "alias" in problem or "escape" in problem:
        cure = "put a value that starts with * or holds \\ in single quotes"
    return SvmError(f"not valid YAML: {problem}", f"{source}, line {line + 1}", cure)


class _Builder:
    """Turns nodes into plain values. Only standard scalars are built, so no tag can run code."""

    def __init__(self, source: str, constructor: Any) -> None:
        self.source = source
        self.constructor = constructor
        self.lines: dict[Keys, int] = {}
        self.written: dict[Keys, str] = {}
        self.count = 0

    def build(self, node: Any, keys: Keys, depth: int) -> Any:
        self._visit(node, depth)
        self.lines.setdefault(keys, node.start_mark.line + 1)
        if node.tag not in (_CONVERTED | _KEPT_AS_TEXT if node.id == "scalar" else _COLLECTIONS):
            cure = "put a value that starts with ! in quotes"
            raise SvmError(f"the tag {node.tag} is not allowed", self._where(node), cure)
        if node.id == "scalar":
            return self._scalar(node, keys)
        if node.id == "sequence":
            return [self.build(item, (*keys, at), depth + 1) for at, item in enumerate(node.value)]
        mapping = {}
        for name, (key, value) in self._pairs(node, depth).items():
            self.lines[*keys, name] = key.start_mark.line + 1
            mapping[name] = self.build(value, (*keys, name), depth + 1)
        return mapping

    def _pairs(self, node: Any, depth: int) -> dict[str, tuple[Any, Any]]:
        """Return a mapping's key and value nodes by name, after `<<` merges."""
        if node.id != "mapping":
            raise SvmError("only a mapping can be merged with <<", self._where(node))
        own: dict[str, tuple[Any, Any]] = {}
        merged: dict[str, tuple[Any, Any]] = {}
        self._visit(node, depth)
        for key, value in node.value:
            self._visit(key, depth)
            if key.id != "scalar":
                raise SvmError("a key must be a plain name", self._where(key), "check the brackets")
            if key.tag == _TAG + "merge":
                for part in value.value if value.id == "sequence" else [value]:
                    merged = self._pairs(part, depth + 1) | merged
            elif key.value in own:
                raise SvmError(f"the key {key.value} is given twice", self._where(key), "keep one")
            else:
                own[key.value] = (key, value)
        return merged | own

    def _scalar(self, node: Any, keys: Keys) -> Any:
        self.written[keys] = node.value
        if node.tag in _KEPT_AS_TEXT:
            return node.value
        try:
            return self.constructor.construct_object(node)
        except (ValueError, LookupError) as error:
            what = f"cannot read {node.value[:40]!r}"
            raise SvmError(what, self._where(node), "put it in quotes if it is text") from error

    def _visit(self, node: Any, depth: int) -> None:
        self.count += 1
        _check_limits(depth, self.count, self._where(node))

    def _where(self, node: Any) -> str:
        return f"{self.source}, line {node.start_mark.line + 1}"
