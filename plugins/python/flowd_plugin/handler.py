"""Handlers as authors write them, and the running of one over a batch."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from . import flowd_plugin_pb2 as pb
from .context import Context
from .failures import Drop, Failure, Reject, Unavailable, refuse_returned, to_failure
from .message import Message
from .settings import Schema
from .wire import PART_SIZE

S = TypeVar("S")


@dataclass(slots=True)
class Item(Generic[S]):
    """One message of a batch, with its settings and outcome."""

    settings: S
    message: Message
    error: BaseException | None = None


class Handler(Generic[S]):
    """The base of a handler that keeps state, takes batches, or sees replies.

    Its methods run on several threads at once.
    """

    def __init__(self, ctx: Context, settings: S) -> None:
        """Starts the handler, with its fixed settings. A dependency that is away is no reason to fail here."""

    def process(self, ctx: Context, settings: S, message: Message) -> None:
        """Handles one message, with the settings as they are for it. It fails by raising."""
        raise NotImplementedError("a handler needs process or process_batch")

    def process_batch(self, ctx: Context, items: list[Item[S]]) -> None:
        """If overridden, takes the place of `process`, and sets `error` in each item that did not succeed.

        Raising Unavailable, Ambiguous or TimeoutError fails all the items. After any other exception each is run
        again alone, so that only the one at fault fails.
        """
        raise NotImplementedError

    def process_reply(self, ctx: Context, settings: S, reply: Message) -> None:
        """If overridden, sees each reply on its way back."""

    def close(self) -> None:
        """Is called once, after the last call has returned."""


def overrides(handler: type[Handler[S]], method: str) -> bool:
    return getattr(handler, method) is not getattr(Handler, method)


Outcome = Message | BaseException


class Runner(Generic[S]):
    """A started handler, with its fixed settings."""

    def __init__(self, handler: Handler[S], schema: Schema[S], fixed: S, per_message: Sequence[str] = ()) -> None:
        self.handler = handler
        self._schema, self._fixed, self._per_message = schema, fixed, per_message

    def run(self, ctx: Context, calls: Sequence[pb.Call], replies: bool) -> Iterator[tuple[Outcome, bytes]]:
        """Yields each call's outcome, with the body that it came with."""
        if replies:
            return self._each(ctx, calls, self.handler.process_reply)
        if overrides(type(self.handler), "process_batch"):
            return self._batch(ctx, calls)
        return self._each(ctx, calls, self.handler.process)

    def _settings(self, call: pb.Call) -> S:
        return self._schema.bind(self._fixed, self._per_message, call.args) if self._per_message else self._fixed

    def _each(
        self, ctx: Context, calls: Sequence[pb.Call], process: Callable[[Context, S, Message], object]
    ) -> Iterator[tuple[Outcome, bytes]]:
        """Once time is up or the dependency is away, the rest are not tried, and spend no attempt."""
        halted: Unavailable | None = None
        for i, call in enumerate(calls):
            if halted is None and i and ctx.done:
                halted = Unavailable("no time was left to try the message")
            if halted is not None:
                yield halted, b""
                continue
            message = Message._received(call.message)
            body = message.body
            outcome: Outcome = message
            try:
                returned = process(ctx, self._settings(call), message)
                if returned is not None and returned is not message:
                    refuse_returned(returned, "change the message that it is given, and raise a failure")
            except Unavailable as error:
                outcome = halted = error
            except BaseException as error:
                outcome = _noted(ctx, error)
            yield outcome, body

    def _batch(self, ctx: Context, calls: Sequence[pb.Call]) -> Iterator[tuple[Outcome, bytes]]:
        items = [Item(self._fixed, Message._received(call.message)) for call in calls]
        bodies = [item.message.body for item in items]
        for item, call in zip(items, calls, strict=True):
            try:
                item.settings = self._settings(call)
            except Reject as error:
                item.error = error
        bound = [item for item in items if item.error is None]
        try:
            process: Callable[[Context, list[Item[S]]], object] = self.handler.process_batch
            if bound:
                refuse_returned(process(ctx, list(bound)), "change each item's message, or set its error")
        except BaseException as error:
            if len(calls) > 1 and to_failure(error).kind in (pb.Failure.FAILED, pb.Failure.REJECTED):
                for call in calls:
                    yield from [(Unavailable("no time was left"), b"")] if ctx.done else self._batch(ctx, [call])
                return
            _noted(ctx, error)
            for item in bound:
                item.error = error
        for item, body in zip(items, bodies, strict=True):
            yield item.message if item.error is None else item.error, body


def _noted(ctx: Context, error: BaseException) -> BaseException:
    """Logs where an exception came from, unless it was meant."""
    if not isinstance(error, Failure | Drop | TimeoutError):
        ctx.log.error("a handler raised an exception", exc_info=error)
    return error


def check_body(body: object, limit: int) -> Failure | None:
    if not isinstance(body, bytes):
        return Failure(f"the handler set the body to a {type(body).__name__}; set it to bytes, or set message.text")
    if len(body) > limit:
        return Reject(f"the plugin's result has {len(body)} bytes, more than max_message_size ({limit})")
    return None


def respond(outcomes: Iterator[tuple[Outcome, bytes]], limit: int) -> Iterator[pb.HandleResponse]:
    """Reports the outcomes, leaving out what did not change."""
    response, size = pb.HandleResponse(), 0
    add = response.results.add
    for outcome, sent in outcomes:
        result = add()
        if isinstance(outcome, Message) and (body := outcome.body) != sent:
            if problem := check_body(body, limit):
                outcome = problem
            else:
                result.body = body
                size += len(body)
        if isinstance(outcome, Message):
            if outcome._edited:
                result.envelope.CopyFrom(outcome._wire)
                size += outcome._wire.ByteSize()
        elif isinstance(outcome, Drop):
            result.drop = True
        else:
            result.failure.CopyFrom(to_failure(outcome))
            size += result.ByteSize()
        if size >= PART_SIZE:
            yield response
            response, size = pb.HandleResponse(), 0
            add = response.results.add
    yield response
