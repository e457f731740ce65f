from collections.abc import Callable

from .errors import Unavailable


def send_mail(deliver: Callable[[str], object], body: str, sleep: Callable[[float], None]) -> bool:
    """Return whether the message went out."""
    for attempt in range(3):
        if attempt:
            sleep(2)
        try:
            deliver(body)
        except (Unavailable, TimeoutError):
            continue
        return True
    return False
