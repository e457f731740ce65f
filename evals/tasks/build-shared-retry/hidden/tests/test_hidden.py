import inspect
import io
import unittest
from pathlib import Path
from typing import BinaryIO
from unittest.mock import Mock

from courier.errors import Throttled, Unavailable, UploadFailed
from courier.mail import send_mail
from courier.payments import charge
from courier.retry import retry
from courier.uploads import upload


class RefactoringTest(unittest.TestCase):
    def setUp(self) -> None:
        self.pauses: list[float] = []

    def sleep(self, seconds: float) -> None:
        callers = inspect.stack(0)[1:]
        self.assertEqual(Path(callers[0].filename).name, "retry.py")
        self.assertIn(retry.__name__, [caller.function for caller in callers])
        self.pauses.append(seconds)

    def test_mail_gives_up_quietly(self) -> None:
        deliver = Mock(side_effect=[TimeoutError(), Throttled(30), Unavailable()])
        self.assertIs(send_mail(deliver, "hi", self.sleep), False)
        self.assertEqual(self.pauses, [2, 2])
        self.assertIs(send_mail(Mock(return_value=None), "hi", self.sleep), True)

    def test_payment_raises_the_last_error(self) -> None:
        last = Unavailable()
        gateway = Mock(side_effect=[Throttled(0), Throttled(30), Unavailable(), last])
        with self.assertRaises(Unavailable) as caught:
            charge(gateway, 1, self.sleep)
        self.assertIs(caught.exception, last)
        self.assertEqual(self.pauses, [0, 30, 3])

    def test_upload_rewinds_and_caps_the_pause(self) -> None:
        seen = []

        def put(file: BinaryIO) -> str:
            seen.append(file.read())
            raise ConnectionError

        file = io.BytesIO(b"headbody")
        file.seek(4)
        with self.assertRaisesRegex(UploadFailed, "gave up after 5 attempts") as caught:
            upload(put, file, self.sleep)
        self.assertIsInstance(caught.exception.__cause__, ConnectionError)
        self.assertEqual(seen, [b"body"] * 5)
        self.assertEqual(self.pauses, [1, 2, 4, 5])

    def test_other_errors_pass_through(self) -> None:
        with self.assertRaises(ConnectionError):
            send_mail(Mock(side_effect=ConnectionError), "hi", self.sleep)
        with self.assertRaises(TimeoutError):
            charge(Mock(side_effect=TimeoutError), 1, self.sleep)
        with self.assertRaises(TimeoutError):
            upload(Mock(side_effect=TimeoutError), io.BytesIO(), self.sleep)
        self.assertEqual(self.pauses, [])
