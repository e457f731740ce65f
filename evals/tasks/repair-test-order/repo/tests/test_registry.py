import os
import unittest

from flags import registry


class RegistryTest(unittest.TestCase):
    def test_1_default_applies(self) -> None:
        registry.define("search", False)
        self.assertFalse(registry.enabled("search"))

    def test_2_environment_beats_default(self) -> None:
        os.environ["FLAG_SEARCH"] = "1"
        self.assertTrue(registry.enabled("search"))

    def test_3_override_wins(self) -> None:
        registry.override("search", False)
        self.assertFalse(registry.enabled("search"))

    def test_4_names_are_unique(self) -> None:
        with self.assertRaises(ValueError):
            registry.define("search", True)

    def test_5_active_flags_are_sorted(self) -> None:
        registry.define("api", True)
        self.assertEqual(registry.active(), ["api", "audit_log"])
