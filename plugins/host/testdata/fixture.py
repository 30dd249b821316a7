"""The plugin of fixture_test.go, written with the Python SDK."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "python"))

from flowd_plugin import (
    Context,
    Drop,
    Failure,
    Handler,
    Inlet,
    Invalid,
    Message,
    NoSettings,
    NotSafe,
    Plugin,
    Reject,
    Unavailable,
    setting,
)


@dataclass(frozen=True)
class Config:
    greeting: str = setting("What to say.", default="hello")

    def check(self) -> None:
        if not self.greeting:
            raise Invalid("greeting", "say something")


plugin = Plugin("", Config)


@dataclass(frozen=True)
class Obey:
    text: str | None = setting("Any text.", default=None)
    number: int = setting("Any number.", default=7)
    value: Any = setting("Any value.", default=None)
    refuse: bool = setting("Fails the start.", default=False, fixed=True)
    closed: str = setting("A file to make on closing.", default="", fixed=True)

    def check(self) -> None:
        if self.number == 13:
            raise ExceptionGroup("", [Invalid("number", "unlucky"), ValueError("and more")])


@plugin.handler("obey", Obey)
class Obeyer(Handler[Obey]):
    """Obeys."""

    def __init__(self, ctx: Context, settings: Obey) -> None:
        if settings.refuse:
            raise Invalid("refuse", "refused")
        self.closed = settings.closed

    def close(self) -> None:
        if self.closed:
            Path(self.closed).touch()

    def process_reply(self, ctx: Context, settings: Obey, reply: Message) -> None:
        reply.body = b"reply " + reply.body

    def process(self, ctx: Context, settings: Obey, message: Message) -> None:
        match message.body[:100].decode("latin-1").split(" "):
            case ["reject"]:
                raise Reject("bad \udcff")
            case ["fail"]:
                raise Failure("failed")
            case ["away"]:
                raise Unavailable("away", retry_after=3)
            case ["drop"]:
                raise Drop
            case ["panic"]:
                sys.exit("boom")
            case ["exit"]:
                os._exit(3)
            case ["wait"]:
                ctx.log.info("waiting")
                ctx.wait()
                raise TimeoutError
            case ["flood"]:
                print("flood\n" * 200_000 + "x" * 2**20)
            case ["log"]:
                ctx.log.warning("careful", extra={"count": 3})
                print("printed")
            case ["spawn"]:
                message.text = str(subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"]).pid)
            case ["grow", size]:
                message.body = b"x" * int(size)
            case ["pid"]:
                message.text = str(os.getpid())
            case ["env", name]:
                message.text = os.environ.get(name, "")
            case ["greet"]:
                message.text = f"{plugin.config.greeting} {ctx.owner}"
            case ["trace"]:
                message.text = message.trace_context["traceparent"]
            case ["settings"]:
                text = "none" if settings.text is None else settings.text
                message.body = f"{text} {settings.number} {settings.value}".encode(errors="surrogateescape")


@plugin.handler("touch", NoSettings)
def touch(ctx: Context, settings: NoSettings, message: Message) -> None:
    message.body = b"!" + message.body
    message.headers["touched"] = "yes"


@plugin.handler("upper", NoSettings)
def upper(ctx: Context, settings: NoSettings, message: Message) -> None:
    message.text = message.text.upper()


@dataclass(frozen=True)
class Count:
    to: int = setting("The last number.", default=3)
    size: int = setting("The size of each body.", default=0)
    then: Literal["end", "fail", "exit", "hang"] = setting("What to do afterwards.", default="end")


@plugin.source("count", Count)
def count(ctx: Context, settings: Count, inlet: Inlet) -> None:
    """Counts."""
    position = inlet.load()
    if position is None:
        inlet.reject(Message(b"zero", id="0"), "unreadable")
    done = int(position or 0)
    try:
        inlet.emit(Message(bytes(settings.size), id=str(n)) for n in range(done + 1, settings.to + 1))
    except NotSafe as short:
        inlet.save(b"%d" % (done + short.safe))
        raise
    inlet.save(b"%d" % settings.to)
    if settings.then == "fail":
        raise Unavailable("away", retry_after=1)
    if settings.then == "exit":
        os._exit(3)


plugin.serve()
