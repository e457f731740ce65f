import unittest

from mailer.settings import SettingsError, load

BASE = {"SMTP_HOST": "example.invalid"}


class TimeoutTest(unittest.TestCase):
    def test_values(self) -> None:
        self.assertEqual(load(BASE).timeout, 10)
        self.assertEqual(load({**BASE, "SMTP_TIMEOUT": ""}).timeout, 10)
        self.assertEqual(load({**BASE, "SMTP_TIMEOUT": "0.5"}).timeout, 0.5)

    def test_errors(self) -> None:
        for text in ("0", "-1", "soon", "nan", "inf"):
            with self.subTest(text), self.assertRaisesRegex(SettingsError, "SMTP_TIMEOUT"):
                load({**BASE, "SMTP_TIMEOUT": text})
