#!/usr/bin/env python3
"""The smallest flowd plugin in Python: one handler, with no settings.

It needs python3-grpcio and python3-protobuf. The link beside it stands in for installing the SDK.
"""

from flowd_plugin import Context, Message, NoSettings, Plugin

plugin = Plugin("Changes the case of payloads.")


@plugin.handler("upper", NoSettings)
def upper(ctx: Context, settings: NoSettings, message: Message) -> None:
    """Upper-cases the payload. One that is not UTF-8 is rejected."""
    message.text = message.text.upper()


if __name__ == "__main__":
    plugin.serve()
