"""Answers flowd's calls for one plugin."""

import threading
from collections.abc import Callable, Iterator
from typing import Any

import grpc

from . import flowd_plugin_pb2 as pb
from .component import Component, Offer
from .context import Context
from .failures import to_problems
from .handler import Runner, overrides, respond
from .settings import check
from .source import SourceRun


class _Open:
    """A handler that flowd has opened, and the count of its calls under way."""

    def __init__(self, runner: Runner[Any], env: pb.Env) -> None:
        self.runner, self.env = runner, env
        self._calls = 0
        self._idle = threading.Condition()

    def __enter__(self) -> None:
        with self._idle:
            self._calls += 1

    def __exit__(self, *exception: object) -> None:
        with self._idle:
            self._calls -= 1
            self._idle.notify_all()

    def close(self) -> None:
        with self._idle:
            self._idle.wait_for(lambda: self._calls == 0)
        self.runner.handler.close()


def _context(env: pb.Env, rpc: grpc.ServicerContext, timeout_nanos: int | None = None) -> Context:
    timeout = None if timeout_nanos is None else timeout_nanos / 1e9
    ctx = Context(env.owner, env.max_message_size, timeout, env.until_idle)
    if not rpc.add_callback(ctx.cancel):
        ctx.cancel()
    return ctx


def _with_verdict(method: Callable[[Any, grpc.ServicerContext], None]) -> Callable[..., pb.Verdict]:
    def answer(request: Any, rpc: grpc.ServicerContext) -> pb.Verdict:
        try:
            method(request, rpc)
        except BaseException as error:
            return pb.Verdict(problems=to_problems(error))
        return pb.Verdict()

    return answer


class Service:
    def __init__(self, offer: Offer) -> None:
        self._offer = offer
        self._open: dict[int, _Open] = {}

    def routes(self) -> grpc.GenericRpcHandler:
        unary = grpc.unary_unary_rpc_method_handler
        table: dict[str, tuple[Any, Any, Any]] = {
            "Describe": (unary, self._describe, pb.DescribeRequest),
            "Check": (unary, _with_verdict(self._check), pb.CheckRequest),
            "Configure": (unary, _with_verdict(self._configure), pb.Config),
            "OpenHandler": (unary, _with_verdict(self._open_handler), pb.OpenHandlerRequest),
            "CloseHandler": (unary, _with_verdict(self._close_handler), pb.CloseHandlerRequest),
            "Handle": (grpc.unary_stream_rpc_method_handler, self._handle, pb.HandleRequest),
            "RunSource": (grpc.stream_stream_rpc_method_handler, self._run_source, pb.SourceCommand),
        }
        methods = {
            name: shape(method, request.FromString, lambda response: response.SerializeToString())
            for name, (shape, method, request) in table.items()
        }
        return grpc.method_handlers_generic_handler("flowd.plugin.v1.Plugin", methods)

    def close(self) -> None:
        """Closes the handlers that flowd left open."""
        while self._open:
            self._open.popitem()[1].close()

    def _describe(self, request: pb.DescribeRequest, rpc: grpc.ServicerContext) -> pb.DescribeResponse:
        handlers = self._offer.handlers.values()
        return pb.DescribeResponse(
            config_spec=self._offer.config.spec(),
            handler_specs=[
                kind.spec(outbound=overrides(kind.handler, "process_reply"), pure=kind.pure) for kind in handlers
            ],
            source_specs=[kind.spec() for kind in self._offer.sources.values()],
        )

    def _check(self, request: pb.CheckRequest, rpc: grpc.ServicerContext) -> None:
        component: Component[Any] = self._offer.config
        if request.subject == pb.CheckRequest.HANDLER:
            component = self._offer.handlers[request.name]
        elif request.subject == pb.CheckRequest.SOURCE:
            component = self._offer.sources[request.name]
        check(component.schema.decode(request.config))

    def _configure(self, config: pb.Config, rpc: grpc.ServicerContext) -> None:
        self._offer.settings = self._offer.config.schema.decode(config)

    def _open_handler(self, request: pb.OpenHandlerRequest, rpc: grpc.ServicerContext) -> None:
        kind = self._offer.handlers[request.name]
        fixed = kind.schema.decode(request.config)
        handler = kind.handler(_context(request.env, rpc, request.timeout_nanos), fixed)
        runner = Runner(handler, kind.schema, fixed, list(request.config.per_message))
        self._open[request.handler] = _Open(runner, request.env)

    def _close_handler(self, request: pb.CloseHandlerRequest, rpc: grpc.ServicerContext) -> None:
        if handler := self._open.pop(request.handler, None):
            handler.close()

    def _handle(self, request: pb.HandleRequest, rpc: grpc.ServicerContext) -> Iterator[pb.HandleResponse]:
        handler = self._open[request.handler]
        ctx = _context(handler.env, rpc, request.timeout_nanos)
        with handler:
            yield from respond(handler.runner.run(ctx, request.calls, request.replies), ctx.max_message_size)

    def _run_source(
        self, commands: Iterator[pb.SourceCommand], rpc: grpc.ServicerContext
    ) -> Iterator[pb.SourceRequest]:
        start = next(commands).start
        ctx = _context(start.env, rpc)
        inlet = SourceRun(ctx, start.credit)

        def run() -> None:
            kind = self._offer.sources[start.name]
            kind.run(ctx, kind.schema.decode(start.config), inlet)

        return inlet.serve(commands, run)
