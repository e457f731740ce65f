import json
import unittest
from pathlib import Path

from billing.invoice import invoice


class InvoiceTest(unittest.TestCase):
    def setUp(self) -> None:
        self.order = json.loads(Path(__file__).with_name("order.json").read_text())

    def test_subtotal(self) -> None:
        self.assertEqual(invoice(self.order).subtotal, 5900)

    def test_discount(self) -> None:
        self.assertEqual(invoice(self.order).discount, 590)

    def test_tax_skips_the_exempt_line(self) -> None:
        self.assertEqual(invoice(self.order).tax, 882)

    def test_total(self) -> None:
        self.assertEqual(invoice(self.order).total, 6192)

    def test_unsupported_version(self) -> None:
        self.order["version"] = 2
        with self.assertRaisesRegex(ValueError, "unsupported version"):
            invoice(self.order)
