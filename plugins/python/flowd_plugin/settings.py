"""Settings are declared once, as a dataclass. Its spec, and its values from JSON, come from that."""

import copy
import dataclasses
import json
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from types import NoneType, UnionType
from typing import Any, Generic, Literal, NewType, TypeVar, Union, get_args, get_origin, get_type_hints

from . import flowd_plugin_pb2 as pb
from .failures import Reject
from .wire import to_text

S = TypeVar("S")

Size = NewType("Size", int)
"""A number of bytes, which flows spell "512KiB"."""

Template = NewType("Template", list[str])
"""Text in parts: those at even indexes are the flow's own, and those at odd indexes came from a message."""


@dataclasses.dataclass(frozen=True)
class NoSettings:
    """The settings of a component that has none."""


def setting(
    doc: str,
    *,
    default: Any = dataclasses.MISSING,
    secret: bool = False,
    fixed: bool = False,
    path: bool = False,
    choice: bool = False,
    min: int | float | str | None = None,
    max: int | float | str | None = None,
    refs: Sequence[str] = (),
    excludes: Sequence[str] = (),
    instead: str = "",
) -> Any:
    """Declares a field of a settings dataclass. One with no default is required.

    `secret` keeps the value out of logs, `fixed` forbids a per-message expression, and `path` makes a relative path
    start at the flow file. `choice` makes a dataclass of optional dataclasses a labelled block. `min` and `max` are
    spelled as in a flow ("1s"). `refs` makes a string a reference to a block of these kinds, and `excludes` names
    the settings that cannot be given beside this one. `instead` names the setting that takes the per-message parts
    which a fixed one cannot.
    """
    facts = {"doc": doc, "secret": secret, "fixed": fixed, "path": path, "choice": choice}
    facts |= {"refs": list(refs), "excludes": list(excludes), "instead": instead}
    facts |= {name: str(bound) for name, bound in (("min", min), ("max", max)) if bound is not None}
    if default is dataclasses.MISSING:
        return dataclasses.field(metadata=facts, kw_only=True)
    return dataclasses.field(default_factory=lambda: copy.deepcopy(default), metadata=facts, kw_only=True)


@dataclasses.dataclass(frozen=True)
class _Type:
    spec: dict[str, Any]
    read: Callable[[Any], Any]
    """Makes a value of its decoded JSON."""
    zero: Callable[[], Any] = lambda: None
    enum: tuple[str, ...] = ()
    optional: bool = False


def _exactly(*kinds: type) -> Callable[[Any], Any]:
    def read(value: Any) -> Any:
        if type(value) not in kinds:
            raise TypeError(f"expected {kinds[0].__name__}, not {type(value).__name__}")
        return value

    return read


_int, _number = _exactly(int), _exactly(Decimal, int)

_SIMPLE: dict[Any, _Type] = {
    str: _Type({"kind": "string"}, _exactly(str), str),
    bool: _Type({"kind": "bool"}, _exactly(bool), bool),
    int: _Type({"kind": "int"}, _int, int),
    float: _Type({"kind": "number"}, lambda value: float(_number(value)), float),
    Decimal: _Type({"kind": "number"}, lambda value: Decimal(_number(value)), Decimal),
    timedelta: _Type({"kind": "duration"}, lambda nanos: timedelta(microseconds=_int(nanos) // 1000), timedelta),
    Size: _Type({"kind": "size"}, _int, int),
    datetime: _Type({"kind": "time"}, datetime.fromisoformat),
    Template: _Type({"kind": "template"}, _exactly(list), list),
    Any: _Type({"kind": "any"}, lambda value: value),
}


def _type_of(hint: Any) -> _Type:
    origin, args = get_origin(hint), get_args(hint)
    if hint in _SIMPLE:
        return _SIMPLE[hint]
    if origin in (Union, UnionType) and len(args) == 2 and NoneType in args:
        inner = _type_of(next(arg for arg in args if arg is not NoneType))
        return _Type(inner.spec, lambda v: None if v is None else inner.read(v), enum=inner.enum, optional=True)
    if origin is Literal and all(isinstance(arg, str) for arg in args):
        return dataclasses.replace(_SIMPLE[str], enum=args)
    if origin is list or (origin is dict and args[0] is str):
        element = _type_of(args[-1])
        elem = element.spec | {"nullable": element.optional}
        if origin is list:
            return _Type({"kind": "list", "elem": elem}, lambda v: [element.read(e) for e in _exactly(list)(v)], list)
        return _Type({"kind": "map", "elem": elem}, lambda v: {k: element.read(e) for k, e in v.items()}, dict)
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        block: Schema[Any] = Schema(hint)
        return _Type({"kind": "block", "fields": block.fields}, block.read)
    raise TypeError(f"a setting cannot have the type {hint}")


def _default_of(member: "dataclasses.Field[Any]") -> Any:
    return member.default if member.default_factory is dataclasses.MISSING else member.default_factory()


def _spell(kind: str, default: Any) -> str:
    """Writes a default as a flow would. An empty one is left to the dataclass."""
    if not default or kind == "block":
        return ""
    if kind == "choice":
        return next((name for name, block in vars(default).items() if block is not None), "")
    if kind == "duration":
        micros = default // timedelta(microseconds=1)
        units = {"h": 3600 * 10**6, "m": 60 * 10**6, "s": 10**6, "ms": 1000, "us": 1}
        return next(f"{micros // length}{unit}" for unit, length in units.items() if micros % length == 0)
    if kind == "time":
        return str(default.astimezone().isoformat() if default.tzinfo is None else default.isoformat())
    if kind == "template":
        return "".join(default)
    if kind in ("string", "number"):
        return str(default)
    return json.dumps(default, default=_plain)


def _plain(value: Any) -> Any:
    """Gives the JSON form of an element of a default list or map."""
    if isinstance(value, timedelta):
        return value // timedelta(microseconds=1) * 1000
    raise TypeError(f"a default list or map cannot hold a {type(value).__name__}")


def _decode(data: bytes) -> Any:
    return json.loads(to_text(data), parse_float=Decimal)


class Schema(Generic[S]):
    """What is known of one settings dataclass."""

    def __init__(self, settings: type[S]) -> None:
        if not dataclasses.is_dataclass(settings):
            raise TypeError(f"{settings.__name__} must be a dataclass")
        self._class: type[S] = settings
        hints = get_type_hints(settings)
        self._types: dict[str, _Type] = {}
        self._required: list[str] = []
        self.fields: list[dict[str, Any]] = []
        for member in dataclasses.fields(settings):
            kind = self._types[member.name] = _type_of(hints[member.name])
            spec = {"name": member.name, "type": kind.spec, **member.metadata}
            if spec.pop("choice", False):
                spec["type"] = kind.spec | {"kind": "choice"}
            if (default := _default_of(member)) is dataclasses.MISSING:
                spec["required"] = True
                self._required.append(member.name)
            else:
                spec["default"] = _spell(spec["type"]["kind"], default)
            self.fields.append({key: value for key, value in (spec | {"enum": kind.enum}).items() if value})

    def read(self, given: dict[str, Any]) -> S:
        # A required setting that is per message is not among the fixed ones.
        values = {name: self._types[name].zero() for name in self._required}
        return self._class(**values | {name: self._types[name].read(value) for name, value in given.items()})

    def decode(self, config: pb.Config) -> S:
        return self.read(_decode(config.fixed or b"{}"))

    def bind(self, fixed: S, names: Sequence[str], args: Sequence[pb.Arg]) -> S:
        """Returns the settings for one message."""
        bound = copy.copy(fixed)
        for name, arg in zip(names, args, strict=True):
            if not arg.HasField("value"):
                continue
            kind = self._types[name]
            try:
                value = to_text(arg.value) if kind.spec["kind"] == "string" else kind.read(_decode(arg.value))
            except (ValueError, TypeError, ArithmeticError, AttributeError, RecursionError) as error:
                raise Reject(f"{name}: {error}") from error
            object.__setattr__(bound, name, value)
        return bound


def check(settings: object) -> None:
    """Runs the settings' own `check` method, if they have one."""
    if method := getattr(settings, "check", None):
        method()
