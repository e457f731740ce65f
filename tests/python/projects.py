"""One small project for each package manager. Its test passes once `text` gives GREETING."""

from __future__ import annotations

from dataclasses import dataclass

from registries import GO_MODULE, GREETING
from rig import Json, call, turn


@dataclass(frozen=True)
class Project:
    files: dict[str, str]
    source: str  # the file that has the wrong text
    wrong: str  # the expression in it that is to be replaced
    dependency: str  # one that takes the text from the registry's package
    add: str
    test: str

    def edit(self, expression: str) -> list[Json]:
        change = call("edit_file", path=self.source, old_string=self.wrong, new_string=expression)
        return [turn("", call("read_file", path=self.source)), turn("", change)]


_PYTHON = {
    ".gitignore": "__pycache__/\n.venv/\n",
    "app.py": 'def text():\n    return "wrong"\n',
    "tests/__init__.py": "",
    "tests/test_app.py": f"""\
import unittest

import app


class AppTest(unittest.TestCase):
    def test_text(self):
        self.assertEqual(app.text(), "{GREETING}")
""",
}
_PYPROJECT = '[project]\nname = "app"\nversion = "0.1.0"\nrequires-python = ">=3.9"\n'

PIP = Project(
    _PYTHON,
    source="app.py",
    wrong='return "wrong"',
    dependency="import greeting\n\n    return greeting.text",
    add="python3 -m venv .venv && .venv/bin/pip install greeting",
    test=".venv/bin/python -m unittest",
)
UV = Project(
    _PYTHON | {"pyproject.toml": _PYPROJECT},
    source=PIP.source,
    wrong=PIP.wrong,
    dependency=PIP.dependency,
    add="uv add greeting",
    test="uv run python -m unittest",
)
NPM = Project(
    {
        ".gitignore": "node_modules/\n",
        "package.json": '{"name": "app", "version": "1.0.0", "scripts": {"test": "node --test"}}\n',
        "app.js": 'exports.text = "wrong"\n',
        "app.test.js": f"""\
const assert = require("node:assert")
const test = require("node:test")

test("text", () => assert.equal(require("./app").text, "{GREETING}"))
""",
    },
    source="app.js",
    wrong='"wrong"',
    dependency='require("greeting").text',
    add="npm install greeting",
    test="npm test",
)
CARGO = Project(
    {
        ".gitignore": "target/\n",
        "Cargo.toml": '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n',
        "src/lib.rs": 'pub fn text() -> &\'static str {\n    "wrong"\n}\n',
        "tests/text.rs": f'#[test]\nfn text() {{\n    assert_eq!(app::text(), "{GREETING}");\n}}\n',
    },
    source="src/lib.rs",
    wrong='"wrong"',
    dependency="greeting::text()",
    add="cargo add greeting --registry corp",
    test="cargo test",
)
GO = Project(
    {
        "go.mod": "module app\n\ngo 1.19\n",
        "app.go": 'package app\n\nconst Text = "wrong"\n',
        "app_test.go": f"""\
package app

import "testing"

func TestText(t *testing.T) {{
\tif Text != "{GREETING}" {{
\t\tt.Fatal(Text)
\t}}
}}
""",
    },
    source="app.go",
    wrong='const Text = "wrong"',
    dependency=f'import "{GO_MODULE}"\n\nconst Text = greeting.Text',
    add=f"go get {GO_MODULE}",
    test="go test ./...",
)
