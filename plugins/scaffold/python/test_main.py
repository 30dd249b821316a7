import unittest

from flowd_plugin import Message, Reject
from flowd_plugin.testing import Harness, Recorder
from main import CountSettings, UpperSettings, plugin


class PluginTest(unittest.TestCase):
    def test_upper(self) -> None:
        with Harness(plugin, "upper", UpperSettings(suffix="!")) as handler:
            self.assertEqual(handler.handle(Message(b"hello")).body, b"HELLO!")
            with self.assertRaises(Reject):
                handler.handle(Message(b"\xff"))

    def test_count_resumes(self) -> None:
        recorder = Recorder()
        for to in (2, 3):
            recorder.run(plugin, "count", CountSettings(to=to))
        self.assertEqual([message.text for message in recorder.messages], ["hello 1", "hello 2", "hello 3"])
