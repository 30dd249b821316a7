"""A plugin's life as a process: the handshake, its log, and its end."""

import io
import json
import logging
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc

from .component import Offer
from .service import Service
from .wire import PROTOCOL_VERSION

# Each call in flight and each source has a thread, made when first needed.
_MAX_THREADS = 4096

_RECORD_ATTRIBUTES = frozenset(vars(logging.makeLogRecord({}))) | {"message", "asctime"}


class _Records(logging.Formatter):
    """Writes a log record as the line of JSON that flowd reads."""

    def format(self, record: logging.LogRecord) -> str:
        line = {name: value for name, value in vars(record).items() if name not in _RECORD_ATTRIBUTES}
        levels = ((logging.ERROR, "ERROR"), (logging.WARNING, "WARN"), (logging.INFO, "INFO"))
        line["level"] = next((name for level, name in levels if record.levelno >= level), "DEBUG")
        line["msg"] = record.getMessage()
        if record.name.startswith("flowd.owner."):
            line["owner"] = record.name.removeprefix("flowd.owner.")
        if record.exc_info:
            line["stack"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str, ensure_ascii=False)


def _send_output_to_host() -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Records())
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    logging.getLogger("flowd").setLevel(logging.DEBUG)  # flowd filters by level.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")


def _exit_with_host() -> None:
    """Ends the plugin and its children once flowd, which holds the other end of stdin, is gone."""
    lifeline = os.dup(0)
    with open(os.devnull, "rb") as nothing:  # A child that reads stdin must not wait for ever.
        os.dup2(nothing.fileno(), 0)

    def watch() -> None:
        while os.read(lifeline, 1):
            pass
        if os.getpgrp() == os.getpid():
            os.killpg(0, signal.SIGKILL)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def serve(offer: Offer) -> None:
    if os.environ.get("FLOWD_PLUGIN") != "1":
        sys.exit(
            "This is a flowd plugin, which flowd starts. "
            "Name it in a flow's plugin block, or try it with `flowd plugin check`."
        )
    _send_output_to_host()
    _exit_with_host()
    signal.signal(signal.SIGINT, lambda number, frame: None)

    service, stopping = Service(offer), threading.Event()

    def shutdown(request: bytes, rpc: grpc.ServicerContext) -> bytes:
        stopping.set()
        return b""

    controller = grpc.method_handlers_generic_handler(
        "plugin.GRPCController", {"Shutdown": grpc.unary_unary_rpc_method_handler(shutdown)}
    )
    server = grpc.server(
        ThreadPoolExecutor(_MAX_THREADS),
        handlers=[service.routes(), controller],
        options=[("grpc.max_receive_message_length", -1)],
    )
    socket = os.path.join(os.environ["PLUGIN_UNIX_SOCKET_DIR"], "plugin")
    server.add_insecure_port("unix:" + socket)
    server.start()
    print(f"\n1|{PROTOCOL_VERSION}|unix|{socket}|grpc", flush=True)
    stopping.wait()
    server.stop(grace=None).wait()
    service.close()
