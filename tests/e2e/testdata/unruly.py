"""The plugin of plugin_fixture_test.go, written with the Python SDK."""

import itertools
import os
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from flowd_plugin import Context, Handler, Inlet, Message, NotSafe, Plugin, Reject, setting


@dataclass(frozen=True)
class Config:
    token: str = setting("A secret.", default="", secret=True)


plugin = Plugin("", Config)


@dataclass(frozen=True)
class Deed:
    deed: str = setting("What to do.", default="")
    once: bool = setting("Whether to do it only the first time.", default=True)


@plugin.handler("do", Deed)
class Doer(Handler[Deed]):
    waiting = itertools.count(1)

    def close(self) -> None:
        Path("closed").touch()

    def process(self, ctx: Context, settings: Deed, message: Message) -> None:
        if not settings.deed:
            return
        try:
            os.mkdir(settings.deed + ".done")
        except FileExistsError:
            if settings.once:
                return
        match settings.deed:
            case "panic":
                raise RuntimeError("boom")
            case "crash":
                os.kill(os.getpid(), signal.SIGKILL)
            case "exit" | "poison":
                os._exit(3)
            case "hang":
                time.sleep(3600)
            case "freeze":
                os.kill(os.getpid(), signal.SIGSTOP)
                time.sleep(3600)
            case "flood":
                print(("flood " * 20 + "\n") * 20_000)
            case "spawn":
                Path("grandchild").write_text(str(subprocess.Popen(["/bin/sleep", "600"]).pid))
            case "wait":
                ctx.log.info("waiting %d", next(self.waiting))
                while not Path("go-on").exists():
                    time.sleep(0.01)
            case "tell":
                print("told", plugin.config.token, os.environ.get("DAEMON_SECRET", ""), "in all")
                raise Reject(f"refused {plugin.config.token}")


@dataclass(frozen=True)
class Flip:
    number: int = setting("Becomes the header number.", default=0)


@plugin.handler("flip", Flip)
def flip(ctx: Context, settings: Flip, message: Message) -> None:
    message.body = message.body[::-1]
    message.headers["number"] = str(settings.number)


@dataclass(frozen=True)
class Files:
    paths: list[str] = setting("The files to emit.")


@plugin.source("files", Files)
def files(ctx: Context, settings: Files, inlet: Inlet) -> None:
    for path in settings.paths:
        message = Message(Path(path).read_bytes(), id=path)
        if path == "headers":
            message.headers["all"] = message.text
        try:
            inlet.emit([message])
        except NotSafe as error:
            if not error.rejected:
                raise
            inlet.reject(Message(id=path), str(error))
    Path("files.done").touch()
    if not ctx.until_idle:
        ctx.wait()


plugin.serve()
