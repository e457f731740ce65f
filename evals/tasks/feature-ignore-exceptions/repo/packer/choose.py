from .rules import Rule, parse


def excluded(rules: list[Rule], name: str, is_folder: bool) -> bool:
    return any(rule.matches(name, is_folder) for rule in rules)


def choose(paths: list[str], ignore_text: str) -> list[str]:
    """Return the paths to pack, in the order given."""
    rules = parse(ignore_text)
    chosen = []
    for path in paths:
        *folders, name = path.split("/")
        hidden = any(excluded(rules, folder, True) for folder in folders)
        if not hidden and not excluded(rules, name, False):
            chosen.append(path)
    return chosen
