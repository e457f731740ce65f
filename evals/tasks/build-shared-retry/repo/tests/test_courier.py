import io
import unittest
from unittest.mock import Mock

from courier.errors import Unavailable
from courier.mail import send_mail
from courier.payments import charge
from courier.uploads import upload


class CourierTest(unittest.TestCase):
    def setUp(self) -> None:
        self.service = Mock(side_effect=[Unavailable(), Unavailable(), "done"])
        self.pauses: list[float] = []

    def test_mail(self) -> None:
        self.assertIs(send_mail(self.service, "hi", self.pauses.append), True)
        self.assertEqual(self.pauses, [2, 2])

    def test_payment(self) -> None:
        self.assertEqual(charge(self.service, 500, self.pauses.append), "done")
        self.assertEqual(self.pauses, [1, 2])

    def test_upload(self) -> None:
        self.assertEqual(upload(self.service, io.BytesIO(b"x"), self.pauses.append), "done")
        self.assertEqual(self.pauses, [1, 2])
