Pipeline = dict[str, set[str]]


def parse(text: str) -> Pipeline:
    pipeline = {}
    for line in text.strip().splitlines():
        step, _, needs = line.partition(":")
        pipeline[step.strip()] = set(needs.split())
    return pipeline


def required(pipeline: Pipeline, target: str) -> set[str]:
    """The target and everything that it needs, directly or not."""
    found, queue = set(), [target]
    while queue:
        step = queue.pop()
        if step not in found:
            found.add(step)
            queue.extend(pipeline[step])
    return found
