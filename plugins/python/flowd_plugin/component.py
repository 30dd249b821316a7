"""The kinds of handler and source that a plugin offers."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from .context import Context
from .handler import Handler
from .settings import Schema
from .source import Inlet

S = TypeVar("S")


@dataclass
class Component(Generic[S]):
    name: str
    doc: str
    schema: Schema[S]

    def spec(self, **more: Any) -> bytes:
        return json.dumps({"name": self.name, "doc": self.doc, "fields": self.schema.fields, **more}).encode()


@dataclass
class HandlerType(Component[S]):
    handler: type[Handler[S]]
    pure: bool


@dataclass
class SourceType(Component[S]):
    run: Callable[[Context, S, Inlet], None]


class Offer:
    """Everything that one plugin provides, and the values of its config block."""

    def __init__(self, config: Component[Any]) -> None:
        self.config = config
        self.settings: Any = None
        self.handlers: dict[str, HandlerType[Any]] = {}
        self.sources: dict[str, SourceType[Any]] = {}
