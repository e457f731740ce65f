import unittest

from mailer.settings import SettingsError, load

BASE = {"SMTP_HOST": "example.invalid"}


class SettingsTest(unittest.TestCase):
    def test_default_port(self) -> None:
        self.assertEqual(load(BASE).port, 587)

    def test_host_is_required(self) -> None:
        with self.assertRaisesRegex(SettingsError, "SMTP_HOST"):
            load({})

    def test_port_is_checked(self) -> None:
        with self.assertRaisesRegex(SettingsError, "SMTP_PORT"):
            load({**BASE, "SMTP_PORT": "70000"})

    def test_password_is_not_printed(self) -> None:
        self.assertNotIn("made-up", repr(load({**BASE, "SMTP_PASSWORD": "made-up"})))
