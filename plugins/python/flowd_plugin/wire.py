"""What all that crosses the wire shares: text that may be any bytes, and parts of bounded size."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

PROTOCOL_VERSION = 1
PART_SIZE = 1 << 20

T = TypeVar("T")


def to_text(data: bytes) -> str:
    """Decodes UTF-8 so that `to_bytes` gives back even bytes that are not."""
    return data.decode("utf-8", "surrogateescape")


def to_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def parts(items: Iterable[T], size: Callable[[T], int]) -> Iterator[list[T]]:
    """Cuts items into runs of at most PART_SIZE bytes, or of one item."""
    part: list[T] = []
    total = 0
    for item in items:
        length = size(item)
        if part and total + length > PART_SIZE:
            yield part
            part, total = [], 0
        part.append(item)
        total += length
    if part:
        yield part
