"""Runs a plugin's handlers and sources in a test, with no daemon and no process."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

from . import flowd_plugin_pb2 as pb
from .context import Context
from .failures import NotSafe
from .handler import Outcome, Runner, check_body
from .message import Message
from .plugin import Plugin
from .settings import check

C = TypeVar("C")

_MAX_MESSAGE_SIZE = 8 << 20


def _context(timeout: float) -> Context:
    return Context("listener.test", _MAX_MESSAGE_SIZE, timeout)


def _as_sent(message: Message) -> Message:
    """Returns a copy as flowd would get it, or raises what sending it would."""
    return Message._received(message._with_body(message.body))


def configure(plugin: Plugin[C], config: C) -> None:
    """Checks and sets the plugin's config block."""
    check(config)
    plugin._offer.settings = config


class Harness:
    """A started handler. Use it in a `with` block, which closes it."""

    def __init__(self, plugin: Plugin[Any], name: str, settings: object = None, timeout: float = 20) -> None:
        kind = plugin._offer.handlers[name]
        settings = settings or kind.schema.read({})
        check(settings)
        self._runner = Runner(kind.handler(_context(timeout), settings), kind.schema, settings)
        self._timeout = timeout

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._runner.handler.close()

    def batch(self, messages: Iterable[Message], *, replies: bool = False) -> list[Outcome]:
        """Returns, for each message, the message that goes on or the exception."""
        calls = [pb.Call(message=message._with_body(message.body)) for message in messages]
        return [
            (check_body(outcome.body, _MAX_MESSAGE_SIZE) or outcome) if isinstance(outcome, Message) else outcome
            for outcome, _ in self._runner.run(_context(self._timeout), calls, replies)
        ]

    def handle(self, message: Message, *, reply: bool = False) -> Message:
        """Returns the message that goes on, or raises what the handler did."""
        [outcome] = self.batch([message], replies=reply)
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome


@dataclass
class Recorder:
    """An Inlet that keeps what a source does. Use one for several runs to see the source resume."""

    limit: int | None = None
    """The source is asked to stop once there are this many messages, and no more are taken."""
    messages: list[Message] = field(default_factory=list)
    rejected: list[tuple[Message, str]] = field(default_factory=list)
    position: bytes | None = None

    def run(self, plugin: Plugin[Any], name: str, settings: object = None, timeout: float = 20) -> None:
        """Runs the source until it ends or reaches the limit."""
        kind = plugin._offer.sources[name]
        settings = settings or kind.schema.read({})
        check(settings)
        self._ctx = _context(timeout)
        try:
            kind.run(self._ctx, settings, self)
        except NotSafe:
            if not self._ctx.done:
                raise
        if self._ctx.remaining == 0:
            raise TimeoutError(f"the source neither ended nor reached the limit within {timeout} s")

    def emit(self, messages: Iterable[Message]) -> None:
        for safe, message in enumerate(messages):
            if self._ctx.done or len(self.messages) == self.limit:
                self._ctx.cancel()
                raise NotSafe("the source has been asked to stop", safe)
            self.messages.append(_as_sent(message))
        if len(self.messages) == self.limit:
            self._ctx.cancel()

    def reject(self, message: Message, cause: str) -> None:
        self.rejected.append((_as_sent(message), cause))

    def load(self) -> bytes | None:
        return self.position

    def save(self, position: bytes) -> None:
        self.position = pb.SourceRequest.Save(position=position).position
