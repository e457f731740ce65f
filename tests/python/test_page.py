"""The page of `codeagent serve`, as the binary serves it, in headless Chromium."""

from __future__ import annotations

import json
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest
from playwright.sync_api import Browser, Locator, Page, expect, sync_playwright
from rig import ASK, BROKEN, FIX, FIXED, PATIENCE_SECONDS, READ, Rig, Server, call, missing, turn

MARKUP = "<img src=x onerror=\"document.body.dataset.ran='yes'\">"

expect.set_options(timeout=PATIENCE_SECONDS * 1000)


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    names = ["chromium", "chromium-browser", "google-chrome"]
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        missing(f"Chromium is not installed: none of {', '.join(names)} is on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser: Browser, server: Server) -> Iterator[Page]:
    """Signed in. An uncaught error or a breach of the content policy fails the test."""
    faults: list[str] = []
    logged: list[str] = []
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda message: logged.append(message.text))
        page.goto(f"{server.url}/#{server.token}")
        yield page
    assert faults + [text for text in logged if "Content Security Policy" in text] == []


def button(within: Page | Locator, name: str) -> Locator:
    return within.get_by_role("button", name=name, exact=True)


def status(page: Page) -> Locator:
    return page.get_by_role("main").get_by_role("status")


def tab(page: Page, name: str) -> Locator:
    page.get_by_role("tab", name=name).click()
    return page.get_by_role("tabpanel", name=name)


def start(page: Page, folder: Path, task: str = "Fix add") -> None:
    button(page, "New task").click()
    page.get_by_role("textbox", name="Task").fill(task)
    page.get_by_role("textbox", name="Folder").fill(str(folder))
    button(page, "Start run").click()


def test_a_task_goes_from_the_form_to_the_checkout(rig: Rig, page: Page) -> None:
    rig.script(turn("Asking.", ASK), turn("Reading.", READ), turn("Fixing.", FIX), turn("Done."))
    start(page, rig.repo)
    expect(page.get_by_role("region", name="Next step")).to_contain_text("echo hi")
    expect(page.get_by_role("region", name="Needs you")).to_contain_text("Waiting for approval")
    with page.expect_request("**/approve") as approval:
        button(page, "Approve").click()
    assert json.loads(approval.value.post_data or "")["call"]

    expect(status(page)).to_have_text("Ready to apply")
    said = page.locator(".timeline .text")
    expect(said).to_have_text(["Fix add", "Asking.", "Reading.", "Fixing.", "Done."])
    added = tab(page, "Changes").locator("tr.added td")
    expect(added).to_have_text(["", "2", "+", "return a + b"])
    expect(tab(page, "Receipt")).to_contain_text("1 passed")
    button(page, "Copy as Markdown").click()
    expect(button(page, "Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()").startswith("### Checks: finished")
    assert (rig.repo / "calc.py").read_text() == BROKEN

    page.get_by_label("and commit").check()
    button(page, "Apply").click()
    expect(status(page)).to_have_text("Applied")
    assert (rig.repo / "calc.py").read_text() == FIXED
    assert rig.git("show", "HEAD:calc.py") == FIXED
    assert rig.git("status", "--porcelain") == ""


def test_markup_stays_text(rig: Rig, page: Page) -> None:
    write = call("write_file", path="note.html", content=MARKUP)
    rig.script(
        turn(MARKUP, write, call("shell", command="cat note.html"), READ),
        turn("", FIX),
        turn(MARKUP),
    )
    start(page, rig.repo, MARKUP)
    expect(status(page)).to_have_text("Ready to apply")
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    expect(page.get_by_role("navigation")).to_contain_text(MARKUP)
    expect(page.locator(".timeline .text")).to_have_text([MARKUP] * 3)
    shell = page.locator("details", has_text="cat note.html")
    shell.locator("summary").click()
    expect(shell.locator("pre").last).to_have_text(MARKUP)
    expect(tab(page, "Changes")).to_contain_text(MARKUP)
    expect(tab(page, "Receipt")).to_contain_text(MARKUP)
    expect(page.locator("img[src=x]")).to_have_count(0)
    assert page.locator("body").get_attribute("data-ran") is None


def test_a_denial_carries_its_note_and_discarding_asks_first(rig: Rig, page: Page) -> None:
    rig.script(turn("Asking.", ASK | {"fails": True}, READ), turn("Fixing.", FIX), turn("Done."))
    start(page, rig.repo)
    page.get_by_label("Note for the model").fill("Stay offline")
    button(page, "Deny").click()
    expect(status(page)).to_have_text("Ready to apply")
    expect(page.locator(".timeline")).to_contain_text("You denied it: Stay offline")
    button(page, "Discard").click()
    button(page.get_by_role("dialog"), "Discard").click()
    expect(status(page)).to_have_text("Discarded")
    assert (rig.repo / "calc.py").read_text() == BROKEN
    button(page, "Undo").click()
    expect(status(page)).to_have_text("Ready to apply")


def test_the_timeline_resumes_without_gaps_or_repeats(rig: Rig, page: Page) -> None:
    rig.script(turn("Asking.", ASK), turn("Reading.", READ), turn("Fixing.", FIX), turn("Done."))
    start(page, rig.repo)
    said = page.locator(".timeline .text")
    expect(said).to_have_text(["Fix add", "Asking."])
    hide = """hidden => {
        Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    page.evaluate(hide, True)
    with page.expect_response("**/approve"):
        button(page, "Approve").click()
    with page.expect_request(re.compile(r"/events\?after=[1-9]")):
        page.evaluate(hide, False)
    expect(said).to_have_text(["Fix add", "Asking.", "Reading.", "Fixing.", "Done."])


def test_a_refusal_shows_its_error_and_hint(rig: Rig, page: Page) -> None:
    start(page, rig.repo / "absent")
    expect(page.get_by_role("alert")).to_contain_text(re.compile("is not a folder.*Hint: "))


def test_the_token_leaves_the_address_and_is_asked_for_if_refused(
    server: Server, page: Page
) -> None:
    expect(page).to_have_url(f"{server.url}/")
    page.reload()
    expect(page.get_by_text("No runs yet.")).to_be_visible()
    page.goto(f"{server.url}/#stale")
    expect(page.get_by_role("alert")).to_contain_text("refused that token")
    page.get_by_label("Token").fill(server.token)
    page.keyboard.press("Enter")
    expect(page.get_by_text("No runs yet.")).to_be_visible()
