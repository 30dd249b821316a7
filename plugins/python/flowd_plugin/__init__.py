"""Write flowd handlers and sources in Python.

    plugin = Plugin("Changes the case of payloads.")

    @plugin.handler("upper", NoSettings)
    def upper(ctx: Context, settings: NoSettings, message: Message) -> None:
        "Upper-cases the payload."
        message.text = message.text.upper()

    plugin.serve()

`flowd_plugin.testing` runs them in a test, with no daemon.
"""

from .context import Context
from .failures import Ambiguous, Drop, Failure, Invalid, NotSafe, Reject, Unavailable
from .handler import Handler, Item
from .message import Headers, Message, Origin
from .plugin import Plugin
from .settings import NoSettings, Size, Template, setting
from .source import Inlet

__all__ = [
    "Ambiguous",
    "Context",
    "Drop",
    "Failure",
    "Handler",
    "Headers",
    "Inlet",
    "Invalid",
    "Item",
    "Message",
    "NoSettings",
    "NotSafe",
    "Origin",
    "Plugin",
    "Reject",
    "Size",
    "Template",
    "Unavailable",
    "setting",
]
