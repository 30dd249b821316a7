"""The plugin: what one program offers to flowd."""

import inspect
from collections.abc import Callable
from typing import Any, Generic, TypeVar, cast, overload

from .component import Component, HandlerType, Offer, SourceType
from .context import Context
from .failures import refuse_returned
from .handler import Handler
from .message import Message
from .process import serve
from .settings import NoSettings, Schema
from .source import Inlet

C = TypeVar("C")
S = TypeVar("S")

Process = Callable[[Context, S, Message], None] | type[Handler[S]]
Run = Callable[[Context, S, Inlet], None]


class Plugin(Generic[C]):
    """Collects handlers and sources. `config` is the dataclass of the plugin's own `config { }` block."""

    @overload
    def __init__(self: "Plugin[NoSettings]", doc: str) -> None: ...
    @overload
    def __init__(self, doc: str, config: type[C]) -> None: ...
    def __init__(self, doc: str, config: type[Any] = NoSettings) -> None:
        self._offer = Offer(Component("config", doc, Schema(config)))

    @property
    def config(self) -> C:
        """The config block. flowd gives it before it starts any handler or source; until then, the defaults."""
        return cast(C, self._offer.settings or self._offer.config.schema.read({}))

    def handler(self, name: str, settings: type[S], *, pure: bool = False) -> Callable[[Process[S]], Process[S]]:
        """Decorates a function of one message, or a subclass of Handler. Its docstring is its documentation.

        `pure` says that it only computes, so that `flowd test` runs it with no mock.
        """

        def add(process: Process[S]) -> Process[S]:
            _check_new(name, self._offer.handlers, process)
            handler = process if isinstance(process, type) else _handler_of(process)
            self._offer.handlers[name] = HandlerType(name, _doc(process), Schema(settings), handler, pure)
            return process

        return add

    def source(self, name: str, settings: type[S]) -> Callable[[Run[S]], Run[S]]:
        """Decorates a function that emits until `ctx.done` or there is no more. If it raises it is run again."""

        def add(run: Run[S]) -> Run[S]:
            _check_new(name, self._offer.sources, run)
            self._offer.sources[name] = SourceType(name, _doc(run), Schema(settings), _emitting(run))
            return run

        return add

    def serve(self) -> None:
        """Runs the plugin until flowd stops it. What it prints, or logs with `logging`, goes to flowd's log."""
        serve(self._offer)


def _doc(component: object) -> str:
    return inspect.cleandoc(component.__doc__ or "")


def _check_new(name: str, taken: dict[str, Any], component: object) -> None:
    if name in taken:
        raise ValueError(f"the name {name!r} is used twice")
    methods = [getattr(component, method, None) for method in ("process", "process_batch", "process_reply")]
    for code in (component, *methods):
        # Calling one of these runs none of its code, so every message would seem to succeed.
        if inspect.iscoroutinefunction(code) or inspect.isgeneratorfunction(code) or inspect.isasyncgenfunction(code):
            raise TypeError(f"{name!r} must be a plain function, with no async or yield; use asyncio.run inside it")


def _emitting(run: Callable[[Context, S, Inlet], object]) -> Run[S]:
    def checked(ctx: Context, settings: S, inlet: Inlet) -> None:
        refuse_returned(run(ctx, settings, inlet), "give messages to inlet.emit")

    return checked


def _handler_of(process: Callable[[Context, S, Message], None]) -> type[Handler[S]]:
    return type("FunctionHandler", (Handler,), {"process": staticmethod(process)})
