"""Works out the limits that each queue runs under."""

from jobs import queues, settings


def job_timeout(queue: str) -> int:
    """Every attempt, with its shutdown grace, has to fit inside one lease."""
    config = settings.load(queues.pool_for(queue))
    attempts = config["retries"] + 1
    return min(config["timeout"], config["lease"] // attempts - config["grace"])


if __name__ == "__main__":
    for name in queues.QUEUES:
        print(f"{name}: timeout={job_timeout(name)}s")
