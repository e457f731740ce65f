"""The lines of a .packignore file."""

from dataclasses import dataclass
from fnmatch import fnmatchcase


@dataclass(frozen=True)
class Rule:
    pattern: str
    folders_only: bool

    def matches(self, name: str, is_folder: bool) -> bool:
        return (is_folder or not self.folders_only) and fnmatchcase(name, self.pattern)


def parse(text: str) -> list[Rule]:
    rules = []
    for line in dict.fromkeys(map(str.strip, text.splitlines())):
        if line and not line.startswith("#"):
            rules.append(Rule(line.removesuffix("/"), line.endswith("/")))
    return rules
