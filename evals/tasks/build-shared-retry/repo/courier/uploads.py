from collections.abc import Callable
from typing import BinaryIO

from .errors import Unavailable, UploadFailed


def upload(put: Callable[[BinaryIO], str], file: BinaryIO, sleep: Callable[[float], None]) -> str:
    """Send the rest of the file and return its key."""
    start = file.tell()
    delay, left = 1, 5
    while True:
        file.seek(start)
        try:
            return put(file)
        except (Unavailable, ConnectionError) as error:
            left -= 1
            if not left:
                raise UploadFailed("gave up after 5 attempts") from error
        sleep(delay)
        delay = min(delay * 2, 5)
