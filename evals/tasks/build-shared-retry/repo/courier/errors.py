class Unavailable(Exception):
    """The service may answer if it is asked again."""


class Throttled(Unavailable):
    def __init__(self, retry_after: float) -> None:
        super().__init__(f"retry after {retry_after}s")
        self.retry_after = retry_after


class UploadFailed(Exception):
    pass
