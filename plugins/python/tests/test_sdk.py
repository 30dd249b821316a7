"""What the tests of the Go host, which run this SDK as a plugin, do not reach."""

import json
import unittest
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from flowd_plugin import (
    Context,
    Drop,
    Failure,
    Handler,
    Inlet,
    Item,
    Message,
    NoSettings,
    NotSafe,
    Origin,
    Plugin,
    Reject,
    Size,
    Unavailable,
    setting,
)
from flowd_plugin import flowd_plugin_pb2 as pb
from flowd_plugin.failures import to_failure
from flowd_plugin.service import Service
from flowd_plugin.settings import Schema
from flowd_plugin.testing import Harness, Recorder, configure


@dataclass(frozen=True)
class Bearer:
    token: str = setting("The token.", secret=True)


@dataclass(frozen=True)
class Auth:
    bearer: Bearer | None = setting("A token.", default=None)


@dataclass(frozen=True)
class Everything:
    url: str = setting("Where.")
    wait: timedelta = setting("How long.", default=timedelta(seconds=90), min="1s")
    limit: Size = setting("How much.", default=1024)
    rate: Decimal = setting("How fast.", default=Decimal("0.10"))
    since: datetime | None = setting("From when.", default=None)
    tags: list[str] = setting("Tags.", default=["a"])
    labels: dict[str, int | None] = setting("Labels.", default={})
    auth: Auth | None = setting("Credentials.", default=None, choice=True)


class SettingsTest(unittest.TestCase):
    def test_spec(self) -> None:
        fields = {field["name"]: field for field in Schema(Everything).fields}
        self.assertEqual(fields["url"], {"name": "url", "doc": "Where.", "type": {"kind": "string"}, "required": True})
        defaults = [field.get("default") for field in fields.values()]
        self.assertEqual(defaults, [None, "90s", "1024", "0.10", None, '["a"]', None, None])
        self.assertEqual(fields["labels"]["type"], {"kind": "map", "elem": {"kind": "int", "nullable": True}})
        self.assertEqual(fields["auth"]["type"]["kind"], "choice")

    def test_values(self) -> None:
        given = {
            "wait": 1_500_000_000,
            "rate": 0.3,
            "since": "2030-01-31T09:00:00.123456789Z",
            "labels": {"a": 2**63 - 1, "b": None},
            "auth": {"bearer": {"token": "t"}},
        }
        want = Everything(
            url="",
            wait=timedelta(seconds=1.5),
            rate=Decimal("0.3"),
            since=datetime(2030, 1, 31, 9, 0, 0, 123456, UTC),
            labels={"a": 2**63 - 1, "b": None},
            auth=Auth(bearer=Bearer(token="t")),
        )
        self.assertEqual(Schema(Everything).decode(pb.Config(fixed=json.dumps(given).encode())), want)

    def test_unknown_type_is_refused(self) -> None:
        @dataclass
        class Odd:
            values: set[int]

        with self.assertRaisesRegex(TypeError, "cannot have the type"):
            Schema(Odd)


class MessageTest(unittest.TestCase):
    def test_headers_ignore_case(self) -> None:
        message = Message(headers={"X-A": "1", "b": "2"})
        message.headers["x-a"] = "3"
        del message.headers["B"]
        self.assertEqual(dict(message.headers), {"x-a": "3"})

    def test_facts_keep_their_values(self) -> None:
        message, origin = Message(), Origin(file="f\udcff", line=3, query={"a": "b"})
        self.assertEqual((message.origin, message.timestamp), (None, None))
        moment = datetime(2030, 1, 1, 0, 0, 0, 1, UTC)
        message.origin, message.timestamp, message.priority = origin, moment, 9
        self.assertEqual((message.origin, message.timestamp, message.priority), (origin, moment, 9))


class PluginTest(unittest.TestCase):
    def test_a_batch_that_raises_fails_only_the_message_at_fault(self) -> None:
        plugin = Plugin("Test.")

        @plugin.handler("mark", NoSettings)
        class Mark(Handler[NoSettings]):
            def process_batch(self, ctx: Context, items: list[Item[NoSettings]]) -> None:
                for item in items:
                    if item.message.text == "away":
                        raise Unavailable("away")
                    item.error = Drop() if item.message.text == "drop" else None
                    item.message.body += b"!"
                    item.message.priority += 1

        with Harness(plugin, "mark") as mark:
            good, bad, dropped = mark.batch([Message(b"a"), Message(b"\xff"), Message(b"drop")])
            away = mark.batch([Message(b"a"), Message(b"away")])
        assert isinstance(good, Message)
        self.assertEqual((good.body, good.priority, type(bad), type(dropped)), (b"a!", 1, Reject, Drop))
        self.assertEqual([type(outcome) for outcome in away], [Unavailable, Unavailable])

    def test_config_and_a_body_that_is_not_bytes(self) -> None:
        plugin = Plugin("Test.", Bearer)

        @plugin.handler("wrong", NoSettings)
        def wrong(ctx: Context, settings: NoSettings, message: Message) -> None:
            message.body = plugin.config.token  # type: ignore[assignment]

        configure(plugin, Bearer(token="t"))
        self.assertEqual(plugin.config.token, "t")
        with Harness(plugin, "wrong") as handler, self.assertRaisesRegex(Failure, "set message.text"):
            handler.handle(Message())

    def test_a_returned_result_is_not_lost_in_silence(self) -> None:
        plugin = Plugin("Test.")
        results = {b"body": b"masked", b"message": Message(b"masked"), b"failure": Reject("no")}
        plugin.handler("one", NoSettings)(lambda ctx, settings, message: results.get(message.body, message))
        plugin.source("list", NoSettings)(lambda ctx, settings, inlet: [Message()])

        @plugin.handler("many", NoSettings)
        class Many(Handler[NoSettings]):
            def process_batch(self, ctx, items):
                return [Message(b"masked") for _ in items]

        for name in ("one", "many"):
            for body in results:
                with Harness(plugin, name) as handler, self.assertRaisesRegex(Failure, "must return None"):
                    handler.handle(Message(body))
        with Harness(plugin, "one") as handler:
            self.assertEqual(handler.handle(Message(b"itself")).body, b"itself")
        with self.assertRaisesRegex(Failure, "inlet.emit"):
            Recorder().run(plugin, "list")

    def test_a_wait_in_any_usual_form(self) -> None:
        waits = [5, "5", timedelta(seconds=5), None, "Wed, 21 Oct 2026 07:28:00 GMT", "nan"]
        nanos = [to_failure(Unavailable("away", wait)).retry_after_nanos for wait in waits]
        self.assertEqual(nanos, [5 * 10**9] * 3 + [0] * 3)

    def test_recorder_refuses_what_flowd_would(self) -> None:
        plugin = Plugin("Test.")
        plugin.source("body", NoSettings)(lambda ctx, settings, inlet: inlet.emit([Message("text")]))
        plugin.source("position", NoSettings)(lambda ctx, settings, inlet: inlet.save("1"))
        for name in ("body", "position"):
            with self.assertRaisesRegex(TypeError, "bytes"):
                Recorder().run(plugin, name)

    def test_only_a_handler_that_says_so_is_pure(self) -> None:
        plugin = Plugin("Test.")
        plugin.handler("computes", NoSettings, pure=True)(lambda ctx, settings, message: None)
        plugin.handler("acts", NoSettings)(lambda ctx, settings, message: None)
        specs = Service(plugin._offer)._describe(pb.DescribeRequest(), None).handler_specs
        self.assertEqual([json.loads(spec)["pure"] for spec in specs], [True, False])

    def test_async_handler_is_refused(self) -> None:
        async def never_runs(ctx: Context, settings: NoSettings, message: Message) -> None:
            raise AssertionError

        with self.assertRaisesRegex(TypeError, "plain function"):
            Plugin("Test.").handler("a", NoSettings)(never_runs)  # type: ignore[arg-type]

    def test_recorder_stops_a_source_in_the_middle_of_a_batch(self) -> None:
        plugin = Plugin("Test.")

        @plugin.source("three", NoSettings)
        def three(ctx: Context, settings: NoSettings, inlet: Inlet) -> None:
            try:
                inlet.emit(Message(id=str(n)) for n in range(3))
            except NotSafe as short:
                inlet.save(b"%d" % short.safe)
                raise

        recorder = Recorder(limit=2)
        recorder.run(plugin, "three")
        self.assertEqual(([message.id for message in recorder.messages], recorder.position), (["0", "1"], b"2"))
