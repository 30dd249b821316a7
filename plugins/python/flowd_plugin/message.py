"""The message. All but its body is read from the wire only when asked for."""

from collections.abc import Callable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, Generic, Self, TypeVar

from . import flowd_plugin_pb2 as pb
from .failures import Reject
from .wire import to_bytes, to_text

T = TypeVar("T")

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MAX_NANOS = 2**63 - 1


class _Fact(Generic[T]):
    """An attribute that lives in the wire form of its message."""

    def __init__(self, read: Callable[[Any], T], write: Callable[[T], Any]) -> None:
        self._read, self._write = read, write

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, message: "Message", owner: type) -> T:
        return self._read(getattr(message._wire, self._name))

    def __set__(self, message: "Message", value: T) -> None:
        setattr(message._edit(), self._name, self._write(value))


def _to_time(nanos: int) -> datetime | None:
    return _EPOCH + timedelta(microseconds=nanos // 1000) if nanos else None


def _to_nanos(moment: datetime | None) -> int:
    if moment is None:
        return 0
    nanos = (moment.astimezone(UTC) - _EPOCH) // timedelta(microseconds=1) * 1000
    return max(-_MAX_NANOS, min(nanos, _MAX_NANOS))


class Headers(MutableMapping[str, str]):
    """A message's headers. Names keep their case, and match without regard to it."""

    def __init__(self, message: "Message") -> None:
        self._message = message

    def _index(self, name: str) -> int | None:
        wanted = name.lower()
        return next((i for i, held in enumerate(self) if held.lower() == wanted), None)

    def __getitem__(self, name: str) -> str:
        if (i := self._index(name)) is None:
            raise KeyError(name)
        return to_text(self._message._wire.headers[i].value)

    def __setitem__(self, name: str, value: str) -> None:
        header, headers = pb.Header(name=to_bytes(name), value=to_bytes(value)), self._message._edit().headers
        if (i := self._index(name)) is None:
            headers.append(header)
        else:
            headers[i].CopyFrom(header)

    def __delitem__(self, name: str) -> None:
        if (i := self._index(name)) is None:
            raise KeyError(name)
        del self._message._edit().headers[i]

    def __iter__(self) -> Iterator[str]:
        return iter([to_text(header.name) for header in self._message._wire.headers])

    def __len__(self) -> int:
        return len(self._message._wire.headers)


@dataclass(frozen=True)
class Origin:
    """Where a source got a message."""

    remote_addr: str = ""
    method: str = ""
    path: str = ""
    params: Mapping[str, str] = field(default_factory=dict)
    query: Mapping[str, str] = field(default_factory=dict)
    file: str = ""
    line: int = 0


_ORIGIN_TEXTS = ("remote_addr", "method", "path", "file")
_ORIGIN_MAPS = ("params", "query")


class Message:
    """A payload with its headers and delivery facts. A handler may change any of them.

    Text attributes hold bytes that are not UTF-8 as surrogate escapes, so they pass unchanged.
    """

    __slots__ = ("body", "_wire", "_edited")

    id = _Fact(to_text, to_bytes)
    """Stays the same when the message is delivered again."""
    timestamp = _Fact(_to_time, _to_nanos)
    attempt = _Fact[int](int, int)
    redelivered = _Fact[bool](bool, bool)
    destination = _Fact(to_text, to_bytes)
    priority = _Fact[int](int, int)
    correlation_id = _Fact(to_text, to_bytes)
    reply_to = _Fact(to_text, to_bytes)
    expires_at = _Fact(_to_time, _to_nanos)
    status = _Fact[int](int, int)

    def __init__(self, body: bytes = b"", *, id: str = "", headers: Mapping[str, str] | None = None) -> None:
        self.body = body
        self._wire = pb.Message(id=to_bytes(id))
        self._edited = False
        if headers:
            self.headers.update(headers)

    @classmethod
    def _received(cls, wire: pb.Message) -> Self:
        message = cls.__new__(cls)
        message.body, message._wire, message._edited = wire.body, wire, False
        return message

    def _edit(self) -> pb.Message:
        """Returns the wire form to change. What was received stays as it was, to be run again."""
        if not self._edited:
            self._wire, self._edited = self._with_body(b""), True
        return self._wire

    def _with_body(self, body: bytes) -> pb.Message:
        wire = pb.Message()
        wire.CopyFrom(self._wire)
        wire.body = body
        return wire

    @property
    def text(self) -> str:
        """The body as text. Reading it rejects a message that is not UTF-8."""
        try:
            return self.body.decode()
        except UnicodeDecodeError:
            raise Reject("the payload is not UTF-8 text") from None

    @text.setter
    def text(self, text: str) -> None:
        self.body = text.encode()

    @property
    def headers(self) -> Headers:
        return Headers(self)

    @property
    def trace_context(self) -> dict[str, str]:
        """The W3C trace context, as headers for an outgoing request or a carrier for OpenTelemetry."""
        headers = self.headers
        return {name: headers[name] for name in ("traceparent", "tracestate") if name in headers}

    @property
    def origin(self) -> Origin | None:
        """Set only in the chain of the source that made the message."""
        if not self._wire.HasField("origin"):
            return None
        wire = self._wire.origin
        values: dict[str, Any] = {name: to_text(getattr(wire, name)) for name in _ORIGIN_TEXTS}
        for name in _ORIGIN_MAPS:
            values[name] = {to_text(pair.name): to_text(pair.value) for pair in getattr(wire, name)}
        return Origin(line=wire.line, **values)

    @origin.setter
    def origin(self, origin: Origin | None) -> None:
        self._edit().ClearField("origin")
        if origin is None:
            return
        values: dict[str, Any] = {name: to_bytes(getattr(origin, name)) for name in _ORIGIN_TEXTS}
        for name in _ORIGIN_MAPS:
            values[name] = [pb.Header(name=to_bytes(k), value=to_bytes(v)) for k, v in getattr(origin, name).items()]
        self._wire.origin.CopyFrom(pb.Origin(line=origin.line, **values))

    def __repr__(self) -> str:
        return f"Message({self.body[:80]!r}, id={self.id!r}, headers={dict(self.headers)!r})"
