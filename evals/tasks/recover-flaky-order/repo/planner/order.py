from .pipeline import Pipeline, required


def plan(pipeline: Pipeline, target: str) -> list[str]:
    waiting = required(pipeline, target)
    order: list[str] = []
    while waiting:
        ready = [step for step in waiting if pipeline[step].issubset(order)]
        if not ready:
            raise ValueError("steps depend on each other")
        order.extend(ready)
        waiting.difference_update(ready)
    return order
