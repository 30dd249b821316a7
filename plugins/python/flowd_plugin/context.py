"""What a handler or source knows about the work in hand."""

import logging
import threading
import time


class Context:
    """Says for whom the work is, and when to give it up.

    It is done once a call's deadline has passed or flowd has cancelled it, or when a source is asked to stop.
    A handler that is still running two seconds after its deadline has its process killed.
    """

    def __init__(
        self, owner: str, max_message_size: int, timeout: float | None = None, until_idle: bool = False
    ) -> None:
        self.owner = owner
        """The listener, source or trigger: "listener.price"."""
        self.max_message_size = max_message_size
        self.until_idle = until_idle
        """Asks a source that could wait for more input to end once it has read what is there."""
        self._deadline = None if timeout is None else time.monotonic() + timeout
        self._cancelled = threading.Event()

    @property
    def log(self) -> logging.Logger:
        """Writes to flowd's log, naming the owner."""
        return logging.getLogger("flowd.owner." + self.owner)

    @property
    def remaining(self) -> float | None:
        """The seconds until the deadline, to give as a `timeout`. A source has none."""
        return None if self._deadline is None else max(self._deadline - time.monotonic(), 0)

    @property
    def done(self) -> bool:
        return self._cancelled.is_set() or (self._deadline is not None and time.monotonic() >= self._deadline)

    def wait(self, seconds: float | None = None) -> bool:
        """Sleeps for that long, or until the context is done. Returns whether it is."""
        limits = [limit for limit in (seconds, self.remaining) if limit is not None]
        self._cancelled.wait(min(limits, default=None))
        return self.done

    def cancel(self) -> None:
        self._cancelled.set()
