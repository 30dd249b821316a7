"""The exceptions that tell flowd what to do next. Any other is a plain Failure."""

from datetime import timedelta

from . import flowd_plugin_pb2 as pb
from .wire import to_bytes

_MAX_TEXT = 8 << 10


class Drop(Exception):
    """Ends the message's chain as a success."""


class Failure(Exception):
    """Spends one of the message's attempts. It waits for its retry while others flow."""

    kind = pb.Failure.FAILED


class Reject(Failure):
    """The message can never succeed. It is a dead letter at once."""

    kind = pb.Failure.REJECTED


class Unavailable(Failure):
    """A dependency is away. flowd backs off, for at least `retry_after` seconds, and spends no attempt."""

    kind = pb.Failure.UNAVAILABLE

    def __init__(self, text: str, retry_after: float | timedelta | str | None = 0) -> None:
        """`retry_after` may be a Retry-After header as it came. What is no number of seconds asks for no wait."""
        super().__init__(text)
        try:
            self.retry_after = (
                retry_after.total_seconds() if isinstance(retry_after, timedelta) else float(retry_after or 0)
            )
        except ValueError:
            self.retry_after = 0


class Ambiguous(Failure):
    """The message or the dependency may be at fault. A TimeoutError counts as this."""

    kind = pb.Failure.AMBIGUOUS


class NotSafe(Unavailable):
    """flowd took only the first `safe` of the messages emitted. Acknowledge no more than those upstream.

    If `rejected`, the next is too large even for a dead letter: to get past it, give `reject` what will identify it.
    """

    def __init__(self, text: str, safe: int, rejected: bool = False) -> None:
        super().__init__(text)
        self.safe = safe
        self.rejected = rejected


class Invalid(Exception):
    """A mistake in one setting, raised by the `check` method of a settings class."""

    def __init__(self, setting: str, text: str) -> None:
        super().__init__(f"{setting}: {text}")
        self.setting = setting
        self.text = text


def refuse_returned(value: object, instead: str) -> None:
    """Fails code that returned its result, which would otherwise be lost without a word."""
    if value is not None:
        raise Failure(f"it returned a value of type {type(value).__name__}, and must return None: {instead}")


def _describe(error: BaseException) -> bytes:
    text = str(error) if isinstance(error, Failure) else f"{type(error).__name__}: {error}"
    try:
        return to_bytes(text)[:_MAX_TEXT]
    except UnicodeEncodeError:  # JSON can hold half of a surrogate pair.
        return text.encode("utf-8", "backslashreplace")[:_MAX_TEXT]


def to_failure(error: BaseException) -> pb.Failure:
    kind = pb.Failure.AMBIGUOUS if isinstance(error, TimeoutError) else pb.Failure.FAILED
    if isinstance(error, Failure):
        kind = error.kind
    wait = int(min(error.retry_after, 1e9) * 1e9) if isinstance(error, Unavailable) and error.retry_after > 0 else 0
    return pb.Failure(kind=kind, text=_describe(error), retry_after_nanos=wait)


def to_problems(error: BaseException) -> list[pb.Problem]:
    if isinstance(error, BaseExceptionGroup):
        return [problem for part in error.exceptions for problem in to_problems(part)]
    if isinstance(error, Invalid):
        return [pb.Problem(setting=error.setting, text=to_bytes(error.text))]
    return [pb.Problem(text=_describe(error))]
