"""This program is a flowd plugin. It offers a handler and a source."""

from dataclasses import dataclass

from flowd_plugin import Context, Inlet, Message, Plugin, setting

plugin = Plugin("Makes greetings, and shouts them.")


@dataclass(frozen=True)
class UpperSettings:
    """What a flow may write in the handler's block."""

    suffix: str = setting("Text to add at the end.", default="")


@plugin.handler("upper", UpperSettings)
def upper(ctx: Context, settings: UpperSettings, message: Message) -> None:
    """Upper-cases the payload. One that is not UTF-8 is rejected."""
    message.text = message.text.upper() + settings.suffix


@dataclass(frozen=True)
class CountSettings:
    to: int = setting("The last number.", default=3, min=1)


@plugin.source("count", CountSettings)
def count(ctx: Context, settings: CountSettings, inlet: Inlet) -> None:
    """Emits numbered greetings. After a restart it goes on from where it was."""
    done = int(inlet.load() or 0)
    for n in range(done + 1, settings.to + 1):
        # The id comes from the input, so a repeat has the same one.
        inlet.emit([Message(b"hello %d" % n, id=str(n))])
        # Only now is the message safe in flowd.
        inlet.save(b"%d" % n)


if __name__ == "__main__":
    plugin.serve()
