"""Reading and writing YAML 1.2 as plain values, and remembering the line of each."""

import io
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from svmcli.errors import SvmError
from svmcli.files.options import Hints
from svmcli.files.streams import ByteChunk, open_input, source_name, text_chunks

MAX_BYTES = 2**20
MAX_NESTING = 32
MAX_ALIASES = 200
MAX_VALUES = 50_000
"""Counted with aliases expanded, which bounds what a few nested aliases can multiply into."""

Keys = tuple[str | int, ...]
_TAG = "tag:yaml.org,2002:"
_TEXT_TAGS = [_TAG + name for name in ("str", "timestamp", "value", "merge")]
_SCALAR_TAGS = _TEXT_TAGS + [_TAG + name for name in ("int", "float", "bool", "null")]
_ALLOWED_TAGS = [None, "!", _TAG + "seq", _TAG + "map", *_SCALAR_TAGS]


class _Scalar(str):
    """A scalar as it was written, with its node."""

    node: Any

    @staticmethod
    def construct(constructor: Any, node: Any) -> "_Scalar":
        scalar = _Scalar(constructor.construct_scalar(node))
        scalar.node = node
        return scalar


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
    from ruamel.yaml import YAML, RoundTripConstructor

    class AsWritten(RoundTripConstructor):
        """Leaves every scalar as its text, so that the keys 1, 01 and true stay apart."""

    for tag in _SCALAR_TAGS:
        AsWritten.add_constructor(tag, _Scalar.construct)
    yaml = YAML()
    yaml.Constructor = AsWritten
    source = source_name(path)
    with open_input(path) as stream:
        data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise SvmError(f"a config may have at most {MAX_BYTES:,} bytes", source, "shorten it")
    (utf8,) = text_chunks([ByteChunk(data, last=True)], None, source, Hints())
    text = utf8.data.decode().replace("\u00a0", " ")  # as copied from a web page
    try:
        with warnings.catch_warnings(action="ignore"):
            _check_events(YAML().parse(text), source)
            loaded = yaml.load(text)
    except SvmError:
        raise
    except Exception as error:  # ruamel lets built-in errors out too, as for a list as a key
        raise _syntax_error(error, text, source) from error
    document = Document(None, source, {}, {})
    if loaded is None:
        return document
    return replace(document, data=_plain(loaded, (), document, YAML(typ="safe").constructor))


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


def _plain(value: Any, keys: Keys, document: Document, constructor: Any) -> Any:
    """Return a loaded value in Python's own types, and record its lines and its written texts."""
    if value is None:  # what the loader makes of an alias inside its own anchor
        _check_limits(MAX_NESTING + 1, 0, document.where(keys))
    line = value.node.start_mark.line if isinstance(value, _Scalar) else value.lc.line
    document.lines.setdefault(keys, line + 1)
    where = document.where(keys)
    _check_limits(len(keys), len(document.lines), where)
    if isinstance(value, list):
        return [_plain(item, (*keys, at), document, constructor) for at, item in enumerate(value)]
    if isinstance(value, dict):
        if not all(isinstance(key, _Scalar) for key in value):
            raise SvmError("a key must be a plain name", where, "check the brackets")
        document.lines.update({(*keys, key): key.node.start_mark.line + 1 for key in value})
        names = map(str, value)
        return {name: _plain(value[name], (*keys, name), document, constructor) for name in names}
    document.written[keys] = str(value)
    try:
        is_text = value.node.tag in _TEXT_TAGS
        return str(value) if is_text else constructor.construct_object(value.node)
    except (ValueError, LookupError) as error:
        raise SvmError(f"cannot read {value[:40]!r}", where, "put text in quotes") from error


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
