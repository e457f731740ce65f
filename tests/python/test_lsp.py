"""Language servers: ty, which is asked for diagnostics, and pylsp, which pushes them."""

from __future__ import annotations

import shutil
from pathlib import Path

import pytest
from rig import DONE, Json, Rig, call, missing, program, turn

SHAPES = '''\
def area(width: int, height: int) -> int:
    """Multiplies the sides."""
    return width * height
'''
REPORT = """\
from shapes import area


def old():
    return long_gone


def total():
    return area(2, 3)
"""
READ_REPORT = call("read_file", path="report.py")
BREAK = call(
    "edit_file", path="report.py", old_string="area(2, 3)", new_string="area(2, brand_new)"
)


def outputs(rig: Rig, *calls: Json) -> list[str]:
    """Makes each call in a turn of its own."""
    rig.script(*(turn("", each) for each in calls), DONE)
    events = rig.json_lines("run", "Work on the report", "--no-verify")
    return [event["output"] for event in events if event["type"] == "tool_finished"]


def ask(query: str, *, fails: bool = False) -> Json:
    return call("symbols", path="report.py", name="area", line=9, query=query, fails=fails)


def install_script(rig: Rig, name: str, script: str) -> None:
    path = Path(rig.env["PATH"]) / name
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


@pytest.fixture
def rig(tmp_path: Path) -> Rig:
    """Its PATH is one folder, so that no server of the developer's is found."""
    rig = Rig(tmp_path)
    (rig.repo / "shapes.py").write_text(SHAPES)
    (rig.repo / "report.py").write_text(REPORT)
    programs = tmp_path / "bin"
    programs.mkdir()
    for name in ["bash", "cat", "env", "git", "mv", "sh"]:
        (programs / name).symlink_to(shutil.which(name) or missing(f"{name} is not installed"))
    rig.env["PATH"] = str(programs)
    rig.git("add", ".")
    rig.git("commit", "--message=Add a report")
    return rig


@pytest.fixture(params=["ty", "pylsp"])
def server(request: pytest.FixtureRequest, rig: Rig) -> str:
    name: str = request.param
    (Path(rig.env["PATH"]) / name).symlink_to(program(name))
    return name


def test_an_edit_reports_new_errors_and_no_old_ones(rig: Rig, server: str) -> None:
    shift = call("edit_file", path="report.py", old_string="def old", new_string="# Old.\ndef old")
    create = call("write_file", path="fresh.py", content="print(never_defined)\n")

    _, broken, shifted, created = outputs(rig, READ_REPORT, BREAK, shift, create)

    (error,) = (line for line in broken.splitlines() if line.startswith(f"[{server}"))
    assert "line 9" in error and "brand_new" in error
    assert f"[{server}" not in shifted
    assert f"[{server}, line 1" in created and "never_defined" in created


def test_definition_references_and_hover(rig: Rig, server: str) -> None:
    definition, references, hover = outputs(rig, ask("definition"), ask("references"), ask("hover"))

    assert definition == "shapes.py:1:def area(width: int, height: int) -> int:"
    places = {":".join(line.split(":")[:2]) for line in references.splitlines()}
    assert places == {"shapes.py:1", "report.py:1", "report.py:9"}
    assert "width: int" in hover and "Multiplies the sides." in hover


def test_answers_follow_what_a_command_changed(rig: Rig, server: str) -> None:
    rewrite = (
        "{ echo '# Shapes.'; echo; cat shapes.py; } > new && mv new shapes.py"
        " && echo 'from_the_shell = area(4, 5)' >> report.py"
    )
    use = call(
        "edit_file",
        path="report.py",
        old_string="area(2, 3)",
        new_string="area(from_the_shell, brand_new)",
    )

    before, _, after, references, _, edited = outputs(
        rig,
        ask("definition"),
        call("shell", command=rewrite),
        ask("definition"),
        ask("references"),
        READ_REPORT,
        use,
    )

    assert before.startswith("shapes.py:1:def area")
    assert after.startswith("shapes.py:3:def area")
    assert "report.py:10:from_the_shell" in references
    (error,) = (line for line in edited.splitlines() if line.startswith(f"[{server}"))
    assert "brand_new" in error


def test_a_server_that_never_answers_leaves_edits_unchecked(rig: Rig) -> None:
    install_script(rig, "pylsp", "while read -r line; do :; done")
    again = call("edit_file", path="report.py", old_string="brand_new", new_string="newer")

    _, first, second = outputs(rig, READ_REPORT, BREAK, again)

    assert "unchecked" in first and "unchecked" in second


def test_a_server_that_cannot_start_does_not_stop_edits(rig: Rig) -> None:
    install_script(rig, "pylsp", "exit 1")

    *_, content = outputs(rig, READ_REPORT, BREAK, call("shell", command="cat report.py"))

    assert "brand_new" in content


def test_without_a_server_edits_and_outlines_work(rig: Rig) -> None:
    _, edited, refused, outlined = outputs(
        rig, READ_REPORT, BREAK, ask("definition", fails=True), call("symbols", name="area")
    )

    assert "unchecked" not in edited
    assert "No language server" in refused
    assert "shapes.py" in outlined
