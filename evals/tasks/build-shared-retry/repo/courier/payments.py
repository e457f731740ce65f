from collections.abc import Callable

from .errors import Throttled, Unavailable


def charge(gateway: Callable[[int], str], cents: int, sleep: Callable[[float], None]) -> str:
    """Return the receipt. A timeout is not retried: the charge may have gone through."""
    failures = 0
    while True:
        try:
            return gateway(cents)
        except Unavailable as error:
            failures += 1
            if failures == 4:
                raise
            sleep(error.retry_after if isinstance(error, Throttled) else failures)
