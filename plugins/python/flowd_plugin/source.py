"""A source's way into its chain, and one run of a source over the wire."""

import itertools
import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

import grpc

from . import flowd_plugin_pb2 as pb
from .context import Context
from .failures import Failure, NotSafe, Unavailable, to_failure
from .message import Message
from .wire import parts, to_bytes, to_text


class Inlet(Protocol):
    """A source's way into its chain. Several threads may use it at once."""

    def emit(self, messages: Iterable[Message]) -> None:
        """Runs the messages through the chain, in order, and blocks while the flow is behind.

        When it returns all are safe in flowd, and may be acknowledged upstream. Otherwise, as when the source is asked
        to stop, it raises NotSafe. Give each message an id that is the same if it is emitted again.
        """

    def reject(self, message: Message, cause: str) -> None:
        """Stores input that the source could not read as a dead letter."""

    def load(self) -> bytes | None:
        """Returns what `save` last stored for this source."""

    def save(self, position: bytes) -> None:
        """Stores the source's position, and returns once it is on disk. It works while stopping too."""


Answer = pb.SourceCommand.Answer


class SourceRun:
    """An Inlet whose work the host does."""

    def __init__(self, ctx: Context, credit: int) -> None:
        self._ctx = ctx
        self._credit = threading.Semaphore(credit)
        self._outbox: queue.SimpleQueue[pb.SourceRequest] = queue.SimpleQueue()
        self._ids = itertools.count(1)
        self._lock = threading.Lock()  # Orders a request before its cancellation.
        self._waiting: dict[int, queue.SimpleQueue[Answer]] = {}
        self._stopping = self._over = False

    def serve(self, commands: Iterator[pb.SourceCommand], run: Callable[[], None]) -> Iterator[pb.SourceRequest]:
        """Runs the source, and yields its requests."""
        listener = threading.Thread(target=self._listen, args=(commands,), daemon=True)
        worker = threading.Thread(target=self._work, args=(run,), daemon=True)
        listener.start()
        worker.start()
        while True:
            request = self._outbox.get()
            yield request
            if request.HasField("done"):
                break
        worker.join()
        listener.join()  # The host closes its side once it has Done.

    def _work(self, run: Callable[[], None]) -> None:
        failure = None
        try:
            run()
        except BaseException as error:
            if not isinstance(error, Failure):
                self._ctx.log.error("a source raised an exception", exc_info=error)
            if not (isinstance(error, NotSafe) and self._ctx.done):
                failure = to_failure(error)
        self._outbox.put(pb.SourceRequest(done=pb.SourceRequest.Done(failure=failure)))

    def _listen(self, commands: Iterator[pb.SourceCommand]) -> None:
        try:
            for command in commands:
                with self._lock:
                    if command.HasField("stop"):
                        self._stop()
                    elif waiter := self._waiting.pop(command.answer.request, None):
                        waiter.put(command.answer)
        except grpc.RpcError:
            pass  # The host has ended the stream.
        with self._lock:
            self._over = True
            self._ctx.cancel()
            for waiter in self._waiting.values():
                waiter.put(_refusal("the source's run is over"))

    def _stop(self) -> None:
        self._stopping = True
        self._ctx.cancel()
        for request in self._waiting:  # The host cancels only those that emit.
            self._outbox.put(pb.SourceRequest(id=request, cancel=pb.SourceRequest.Cancel()))

    def _ask(self, request: pb.SourceRequest) -> Answer:
        waiter: queue.SimpleQueue[Answer] = queue.SimpleQueue()
        with self._credit:
            with self._lock:
                if self._over or (self._stopping and request.HasField("emit")):
                    return _refusal("the source has been asked to stop")
                request.id = next(self._ids)
                self._waiting[request.id] = waiter
                self._outbox.put(request)
            return waiter.get()

    def _require(self, request: pb.SourceRequest) -> Answer:
        answer = self._ask(request)
        if answer.HasField("failure"):
            raise Unavailable(to_text(answer.failure.text))
        return answer

    def emit(self, messages: Iterable[Message]) -> None:
        safe = 0
        for part in parts((message._with_body(message.body) for message in messages), pb.Message.ByteSize):
            answer = self._ask(pb.SourceRequest(emit=pb.SourceRequest.Emit(messages=part)))
            safe += answer.safe
            if answer.HasField("failure"):
                raise NotSafe(to_text(answer.failure.text), safe, answer.failure.kind == pb.Failure.REJECTED)

    def reject(self, message: Message, cause: str) -> None:
        reject = pb.SourceRequest.Reject(message=message._with_body(message.body), cause=to_bytes(cause))
        self._require(pb.SourceRequest(reject=reject))

    def load(self) -> bytes | None:
        answer = self._require(pb.SourceRequest(load=pb.SourceRequest.Load()))
        return answer.position if answer.HasField("position") else None

    def save(self, position: bytes) -> None:
        self._require(pb.SourceRequest(save=pb.SourceRequest.Save(position=position)))


def _refusal(text: str) -> Answer:
    return Answer(failure=to_failure(Unavailable(text)))
