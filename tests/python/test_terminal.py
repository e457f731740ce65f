"""The conversation, driven through a pseudo-terminal as a person would drive it.

UPDATE_SCREENS=1 rewrites the snapshots in `screens/`.
"""

from __future__ import annotations

import os
import re
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest
from model_server import ModelServer
from pseudo_terminal import DOWN, ENTER, ESC, SHIFT_TAB, TAB, UP, Terminal, ctrl
from rig import ASK, BROKEN, FIX, FIXED, READ, Rig, call, turn

SCREENS = Path(__file__).parent / "screens"
IDLE = "ask, or give a task"
QUESTION = "↑↓ and Enter"
VERIFIED = "verified: the checks pass"
# A question ignores keys until the keyboard has been quiet for a moment.
READING_SECONDS = 0.6
MASKS = {
    r"(?m)^codeagent \S+ · .*$": "codeagent [version] · [folder]",
    r"\b\d+(\.\d+)?s\b": "[time]",
    r"(?m)^(✓ (read_file|edit_file|shell) .*) \[time\]$": r"\1",  # only a slow call shows one
    r"\d+% of context": "[share] of context",
}


class Chat(Terminal):
    def say(self, text: str) -> None:
        self.press(text, ENTER)

    def settle(self, text: str) -> None:
        """Waits for `text`, and for the prompt after it."""
        self.wait_for(re.compile(f"{re.escape(text)}.*{IDLE}", re.DOTALL))

    def choose(self, *keys: str) -> None:
        self.wait_for(QUESTION)
        self.watch(READING_SECONDS)
        self.press(*keys, ENTER)
        self.wait_until(lambda: QUESTION not in self.text, "close the question")

    def wait_for_draft(self, *rows: str) -> None:
        self.wait_until(lambda: self.draft == list(rows), f"hold the draft {rows}")

    def wait_for_mode(self, mode: str) -> None:
        self.wait_until(lambda: self.lines[-1].startswith(f"  {mode} ·"), f"show the mode {mode}")

    @property
    def rules(self) -> list[int]:
        return [number for number, line in enumerate(self.lines) if line.startswith("─")]

    @property
    def draft(self) -> list[str]:
        """The rows between the last two rules, without their margin."""
        rules = self.rules
        return [line[2:] for line in self.lines[rules[-2] + 1 : rules[-1]]] if rules[1:] else []

    def matches(self, name: str) -> None:
        text, path = self.text + "\n", SCREENS / f"{name}.txt"
        for pattern, mask in MASKS.items():
            text = re.sub(pattern, mask, text)
        if os.environ.get("UPDATE_SCREENS"):
            path.write_text(text)
        assert text == path.read_text()


Launch = Callable[..., Chat]


@pytest.fixture
def model() -> Iterator[ModelServer]:
    with ModelServer([turn("Noted.")]) as server:
        yield server


@pytest.fixture
def rig(tmp_path: Path, model: ModelServer) -> Rig:
    rig = Rig(tmp_path)
    # The folder is then shown as `~/repo`, which fits any screen.
    rig.repo = rig.repo.rename(rig.home / "repo")
    rig.env.update(model.env)
    return rig


@pytest.fixture
def launch(rig: Rig) -> Iterator[Launch]:
    with ExitStack() as stack:

        def launch(*arguments: str, columns: int = 80) -> Chat:
            command = [str(rig.binary), *arguments]
            chat = stack.enter_context(Chat(command, cwd=rig.repo, env=rig.env, columns=columns))
            chat.wait_for(re.compile(f"· mock|{QUESTION}"))
            return chat

        yield launch


@pytest.fixture
def release(model: ModelServer) -> Iterator[threading.Event]:
    """The model says nothing until this is set."""
    event = threading.Event()

    def hold(_: object) -> None:
        event.wait()

    model.respond = hold
    yield event
    event.set()


def script_a_fix(model: ModelServer) -> None:
    model.turns = [turn("Reading.", READ), turn("Fixing.", FIX), turn("It adds now.")]


def last_message(model: ModelServer) -> str:
    return model.requests[-1].texts("user")[-1]


def everything_sent(model: ModelServer) -> str:
    return str([request.body for request in model.requests])


def test_a_task_shows_its_diff_and_passes_the_gate(
    launch: Launch, model: ModelServer, rig: Rig
) -> None:
    script_a_fix(model)
    chat = launch(columns=60)
    chat.say("Fix add")
    chat.settle(VERIFIED)
    assert (rig.repo / "calc.py").read_text() == FIXED
    chat.matches("task")


def test_an_answer_skips_the_gate(launch: Launch) -> None:
    chat = launch()
    chat.say("What is this?")
    chat.settle("Noted.")
    assert "check" not in chat.text


def test_undo_takes_back_the_changes(launch: Launch, model: ModelServer, rig: Rig) -> None:
    script_a_fix(model)
    chat = launch()
    chat.say("Fix add")
    chat.settle(VERIFIED)
    chat.say("/undo")
    chat.settle("Went back to before “Fix add”")
    assert (rig.repo / "calc.py").read_text() == BROKEN


def test_an_undone_request_is_not_run_again_after_continuing(
    launch: Launch, model: ModelServer, rig: Rig
) -> None:
    script_a_fix(model)
    chat = launch()
    chat.say("Fix add")
    chat.settle(VERIFIED)
    chat.say("/undo")
    chat.settle("Went back")
    chat.kill()

    done = rig.run("--continue", stdin="\n")
    assert (rig.repo / "calc.py").read_text() == BROKEN, done.stdout


def test_an_approved_command_runs(launch: Launch, model: ModelServer) -> None:
    model.turns = [turn("Asking.", ASK), turn("It said hi.")]
    chat = launch(columns=60)
    chat.say("Greet")
    chat.wait_for(QUESTION)
    chat.matches("approval")
    assert "\a" in chat.output
    chat.choose("y")
    chat.settle("It said hi.")
    assert "hi" in model.requests[-1].texts("tool")[0].splitlines()


def test_keys_typed_as_a_question_opens_approve_nothing(
    launch: Launch, model: ModelServer, release: threading.Event
) -> None:
    model.turns = [turn("Asking.", ASK), turn("It said hi.")]
    chat = launch()
    chat.say("Greet")
    chat.wait_for("Esc interrupts")
    chat.press("and then tr")
    chat.wait_for_draft("and then tr")
    release.set()
    chat.wait_for(QUESTION)
    chat.press("y", ENTER)
    chat.watch(READING_SECONDS)
    assert QUESTION in chat.text
    assert len(model.requests) == 1
    chat.press(ESC)
    chat.wait_for("› and then try")


def test_a_sentence_typed_at_an_open_question_approves_nothing(
    launch: Launch, model: ModelServer
) -> None:
    model.turns = [turn("Asking.", ASK), turn("It said hi.")]
    chat = launch()
    chat.say("Greet")
    chat.wait_for(QUESTION)
    chat.watch(READING_SECONDS)
    chat.press("actually, stop")
    chat.watch(READING_SECONDS)
    chat.press(ENTER)
    chat.watch(READING_SECONDS)
    assert "✓ shell" not in chat.text


def test_the_enter_that_ends_a_draft_approves_nothing(
    launch: Launch, model: ModelServer, release: threading.Event
) -> None:
    model.turns = [turn("Asking.", ASK), turn("It said hi.")]
    chat = launch()
    chat.say("Greet")
    chat.wait_for("Esc interrupts")
    chat.press("but stay offline")
    chat.wait_for_draft("but stay offline")
    release.set()
    chat.wait_for(QUESTION)
    chat.watch(READING_SECONDS)
    chat.press(ENTER)
    chat.watch(READING_SECONDS)
    assert "✓ shell" not in chat.text


def test_a_paste_at_an_open_question_approves_nothing(launch: Launch, model: ModelServer) -> None:
    model.turns = [turn("Asking.", ASK), turn("It said hi.")]
    chat = launch()
    chat.say("Greet")
    chat.wait_for(QUESTION)
    chat.watch(READING_SECONDS)
    chat.paste("do not run this")
    chat.press(ENTER)
    chat.watch(READING_SECONDS)
    assert "✓ shell" not in chat.text


def test_denying_with_a_note_lets_the_run_go_on(launch: Launch, model: ModelServer) -> None:
    model.turns = [turn("Asking.", ASK), turn("I stay offline.")]
    chat = launch()
    chat.say("Greet")
    chat.choose("n")
    chat.wait_for("what should the model do instead?")
    chat.say("work offline")
    chat.settle("I stay offline.")
    assert "✗ shell echo hi" in chat.text
    assert "work offline" in model.requests[-1].texts("tool")[0]


def test_escape_interrupts_a_command_and_keeps_the_conversation(
    launch: Launch, model: ModelServer
) -> None:
    waits = call("shell", command="echo tick$((1 + 1)); sleep 600")
    model.turns = [turn("Waiting.", waits), turn("I stopped.")]
    chat = launch()
    chat.say("Wait a while")
    chat.wait_for("tick2")
    chat.press(ESC)
    chat.settle("Interrupted.")
    chat.say("Never mind")
    chat.settle("I stopped.")
    assert "Wait a while" in model.requests[-1].texts("user")[0]
    assert "Never mind" in last_message(model)


@pytest.mark.usefixtures("release")
def test_escape_interrupts_a_silent_model(launch: Launch, model: ModelServer) -> None:
    chat = launch()
    chat.say("Think")
    chat.wait_until(lambda: model.requests, "ask the model")
    chat.press(ESC)
    chat.settle("Interrupted.")


@pytest.mark.usefixtures("release")
def test_a_queued_message_stays_in_sight_after_an_interrupt(
    launch: Launch, model: ModelServer
) -> None:
    chat = launch()
    chat.say("Think")
    chat.wait_until(lambda: model.requests, "ask the model")
    chat.say("Be brief")
    chat.wait_for("queued: Be brief")
    chat.press(ESC)
    chat.wait_for("Interrupted.")
    chat.wait_until(lambda: "Esc interrupts" not in chat.text, "come to rest")
    assert "Be brief" in chat.text


def test_a_paste_is_one_editable_draft(launch: Launch, model: ModelServer) -> None:
    chat = launch()
    chat.paste("Explain:\n    if a:\n\n        b()")
    chat.wait_for_draft("Explain:", "    if a:", "", "        b()")
    assert not model.requests
    chat.say("  # why?")
    chat.settle("Noted.")
    assert len(model.requests) == 1
    assert last_message(model).endswith("Explain:\n    if a:\n\n        b()  # why?")


def test_a_command_in_a_reply_has_no_added_breaks_or_margin(
    launch: Launch, model: ModelServer
) -> None:
    command = "tar --create --file backup.tar " + " ".join(f"folder{n}" for n in range(12))
    model.turns = [turn(f"Run:\n```sh\n{command}\n```\nThat is all.")]
    chat = launch(columns=60)
    chat.say("How?")
    chat.settle("That is all.")
    assert command in re.sub(r"\x1b\[[\d;?]*[a-zA-Z]", "", chat.output).splitlines()


def test_a_resize_keeps_the_output_and_one_draft(launch: Launch) -> None:
    chat = launch(columns=100)
    chat.say("Hello")
    chat.settle("Noted.")
    draft = "a" + "漢字" * 20
    chat.press(draft)
    chat.wait_for_draft(draft)
    for columns, rows in [(60, [draft[:29], draft[29:]]), (110, [draft])]:
        chat.resize(columns, 24)
        chat.wait_for_draft(*rows)
        assert [len(chat.lines[number]) for number in chat.rules] == [columns - 1] * 2
        assert chat.text.count("Noted.") == 1
    chat.matches("resized")


def test_a_killed_conversation_comes_back_with_its_question_and_queue(
    launch: Launch, model: ModelServer, release: threading.Event
) -> None:
    model.turns = [turn("Asking.", ASK), turn("It said hi.")]
    chat = launch()
    chat.say("Greet")
    chat.wait_until(lambda: model.requests, "ask the model")
    chat.say("Be brief")
    chat.wait_for("queued: Be brief")
    release.set()
    chat.wait_for(QUESTION)
    chat.kill()

    chat = launch("--continue")
    chat.wait_for(QUESTION)
    chat.matches("continued")
    chat.choose("y")
    chat.settle("It said hi.")
    assert last_message(model).count("Be brief") == 1


def test_long_output_lands_in_the_scrollback_once_and_in_order(
    launch: Launch, model: ModelServer
) -> None:
    lines = [f"Line {number} of the answer." for number in range(150)]
    model.turns, model.chunk_delay = [turn("\n".join(lines))], 0.0005
    chat = launch()
    chat.say("Go on at length")
    chat.settle(lines[-1])
    assert [line for line in chat.lines if line.startswith("Line")] == lines
    assert len(chat.rules) == 2
    assert "Esc interrupts" not in chat.text
    # Clearing the screen or the scrollback, or leaving for the other screen, is what flickers.
    assert not re.search(r"\x1b\[([23]J|\?1049h)", chat.output)


def test_a_diff_taller_than_the_screen_is_shown_whole_before_it_is_approved(
    launch: Launch, model: ModelServer, rig: Rig
) -> None:
    lines = [f"entry {number}" for number in range(60)]
    write = call("write_file", path="list.txt", content="\n".join(lines) + "\n")
    model.turns = [turn("Writing.", write)]
    chat = launch()
    chat.press(SHIFT_TAB)
    chat.wait_for_mode("ask")
    chat.say("Write a list")
    chat.wait_for(QUESTION)
    assert re.findall(r"entry \d+", chat.text) == lines
    assert not (rig.repo / "list.txt").exists()


def test_shift_tab_cycles_the_mode(launch: Launch) -> None:
    chat = launch()
    for mode in ["ask", "read-only", "workspace-write"]:
        chat.press(SHIFT_TAB)
        chat.wait_for_mode(mode)


def test_a_plan_changes_nothing_until_it_is_accepted(
    launch: Launch, model: ModelServer, rig: Rig
) -> None:
    model.turns = [
        turn("Too eager.", READ, FIX),
        turn("I would turn the minus into a plus."),
        turn("Fixing.", FIX),
        turn("It adds now."),
    ]
    chat = launch()
    chat.say("/plan Fix add")
    chat.wait_for("Go ahead with this plan?")
    assert (rig.repo / "calc.py").read_text() == BROKEN
    chat.choose("1")
    chat.settle(VERIFIED)
    assert (rig.repo / "calc.py").read_text() == FIXED
    chat.wait_for_mode("workspace-write")


def test_a_plan_still_waits_for_its_answer_after_a_kill(launch: Launch, model: ModelServer) -> None:
    model.turns = [turn("I would turn the minus into a plus.")]
    chat = launch()
    chat.say("/plan Fix add")
    chat.wait_for("Go ahead with this plan?")
    chat.kill()
    launch("--continue").wait_for("Go ahead with this plan?")


def test_commands_are_completed(launch: Launch) -> None:
    chat = launch(columns=60)
    chat.press("/re")
    chat.wait_for_draft("/re")
    chat.matches("commands")
    chat.press(DOWN, TAB)
    chat.wait_for_draft("/resume")


def test_a_path_is_completed_and_attached(launch: Launch, model: ModelServer) -> None:
    chat = launch()
    chat.press("Explain @tscalc")
    chat.wait_for("▸ @tests/test_calc.py")
    chat.press(TAB)
    chat.wait_for_draft("Explain @tests/test_calc.py")
    chat.press(ENTER)
    chat.settle("Noted.")
    assert "class AddTest" in last_message(model)
    assert "class AddTest" not in chat.text


def test_a_file_of_secrets_is_not_attached(launch: Launch, model: ModelServer, rig: Rig) -> None:
    (rig.repo / ".env").write_text("COLOUR=ultramarine\n")
    chat = launch()
    chat.say("Explain @.env please")
    chat.settle("Noted.")
    assert "ultramarine" not in everything_sent(model)


def test_a_command_of_the_users_is_shown_and_told_to_the_model(
    launch: Launch, model: ModelServer
) -> None:
    chat = launch()
    chat.say("!echo answer$((6 * 7))")
    chat.settle("answer42")
    assert not model.requests
    chat.say("What did it say?")
    chat.settle("Noted.")
    assert "answer42" in everything_sent(model)


def test_history_outlasts_a_conversation_and_can_be_searched(launch: Launch) -> None:
    chat = launch()
    for word in ["apples", "pears"]:
        chat.say(f"!echo {word} | tr a-z A-Z")
        chat.settle(word.upper())
    chat.kill()

    chat = launch()
    chat.press(UP)
    chat.wait_for_draft("!echo pears | tr a-z A-Z")
    chat.press(ctrl("u"), ctrl("r"), "appl")
    chat.wait_for("▸ !echo apples")
    chat.press(ENTER)
    chat.wait_for_draft("!echo apples | tr a-z A-Z")


def test_the_editor_gets_the_draft_and_the_keyboard(launch: Launch, rig: Rig) -> None:
    editor = rig.home / "editor"
    editor.write_text('echo "editing $(cat "$1")"; read -r more; printf "\\n%s\\n" "$more" >>"$1"')
    rig.env["EDITOR"] = f"sh {editor}"
    chat = launch()
    chat.press("first", ctrl("g"))
    chat.wait_for("editing first")
    chat.say("second")
    chat.wait_for_draft("first", "second")


@pytest.mark.parametrize(
    "keys", [ctrl("c") * 2, ctrl("d"), "/exit" + ENTER], ids=["ctrl-c", "ctrl-d", "exit"]
)
def test_leaving_restores_the_terminal(launch: Launch, keys: str) -> None:
    chat = launch()
    assert not chat.is_restored
    chat.press(keys)
    assert chat.wait_for_exit() == 0
    assert chat.is_restored
    assert not chat.rules


@pytest.mark.usefixtures("release")
def test_a_signal_in_mid_turn_restores_the_terminal(launch: Launch, model: ModelServer) -> None:
    chat = launch()
    chat.say("Think")
    chat.wait_until(lambda: model.requests, "ask the model")
    chat.process.send_signal(signal.SIGTERM)
    chat.wait_for_exit()
    assert chat.is_restored
    assert "codeagent --continue" in chat.text


@pytest.mark.skipif(not Path("/proc/self/task").is_dir(), reason="it reads /proc")
def test_no_thread_wakes_while_idle(launch: Launch) -> None:
    chat = launch()
    chat.say("Hello")
    chat.settle("Noted.")

    def switches() -> list[str]:
        threads = Path(f"/proc/{chat.process.pid}/task").glob("*/status")
        return [line for path in threads for line in re.findall(".*ctxt.*", path.read_text())]

    def sleeps_through_a_second() -> bool:
        before = switches()
        chat.watch(1)
        return switches() == before

    chat.wait_until(sleeps_through_a_second, "come to rest")


@pytest.mark.parametrize("no_color", [False, True])
def test_colour_follows_no_color(
    launch: Launch, model: ModelServer, rig: Rig, no_color: bool
) -> None:
    model.turns = [turn("Try:\n```python\ndef f(): return 'x'\n```\nThat is all.")]
    if no_color:
        rig.env["NO_COLOR"] = "1"
    chat = launch()
    chat.say("How?")
    chat.settle("That is all.")
    colours = {colour for row in chat.screen.rows() for c in row for colour in (c.fg, c.bg)}
    assert (colours == {"default"}) == no_color


def test_a_pipe_gets_plain_lines(model: ModelServer, rig: Rig) -> None:
    script_a_fix(model)
    rig.env["TERM"] = "xterm-256color"
    done = rig.run(stdin="Fix add\n/diff\n")
    assert done.returncode == 0
    assert {"It adds now.", VERIFIED, "+    return a + b"} <= set(done.stdout.splitlines())
    assert "\x1b" not in done.stdout + done.stderr


def test_a_dumb_terminal_gets_plain_lines(rig: Rig) -> None:
    with Terminal([rig.binary], cwd=rig.repo, env=rig.env | {"TERM": "dumb"}) as terminal:
        terminal.wait_for("›")
        terminal.press("Hello", ENTER)
        terminal.wait_for("Noted.\n›")
        assert "\x1b" not in terminal.output
