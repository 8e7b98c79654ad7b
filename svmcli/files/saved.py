"""Dataclasses that a model file stores field by field."""

from dataclasses import dataclass, fields
from types import NoneType, UnionType
from typing import Any, Self, get_args, get_origin


@dataclass(frozen=True, eq=False)
class Saved:
    """A dataclass whose field names are its keys in the model file, so they must never change.

    A field that older files lack needs a default. To refuse a damaged file, raise ValueError in
    `__post_init__`.
    """

    def state(self) -> dict[str, Any]:
        """Return what a model file stores."""
        return {each.name: _state(getattr(self, each.name)) for each in fields(self)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """Restore what `state` returned, with each value in the type of its field."""
        known = (each for each in fields(cls) if each.name in state)
        return cls(**{each.name: _restored(state[each.name], each.type) for each in known})


def _state(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _state(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return [_state(item) for item in value]
    return value.state() if isinstance(value, Saved) else value


def _restored(value: Any, kind: Any) -> Any:
    origin = get_origin(kind)
    arguments = get_args(kind)
    if origin is UnionType and NoneType in arguments:
        return None if value is None else _restored(value, arguments[0])
    if origin is tuple:
        return tuple(_restored(item, arguments[0]) for item in value)
    if origin is dict:
        return {key: _restored(item, arguments[1]) for key, item in value.items()}
    if kind in (bool, int, float):
        return kind(value)
    is_saved = isinstance(kind, type) and issubclass(kind, Saved)
    return kind.from_state(value) if is_saved else value
