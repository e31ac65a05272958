"""A person at the prompt as the oracle."""

import json
import os
import re
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import fastrecover as fr
from command_line import ASKING, NAMES, cli, posix, save, written
from oracles import X, y

pytestmark = pytest.mark.usefixtures("folder")


def test_a_person_sees_text_and_a_forecast_but_no_long_vector():
    rows = [{"v": [*point] * 9, "text": f"story {row}"} for row, point in enumerate(X.tolist())]
    Path("t.jsonl").write_text("\n".join(map(json.dumps, rows)))
    shown = cli("recover t.jsonl -o out.csv", typed="", code=3).stderr
    assert re.search(r"Forecast: about \d.*\nRow (\d+)\n  text: story \1\nLabel", shown)


def test_control_characters_do_not_reach_the_terminal():
    save(["\x1b]0;title\x07\n\x9b2J"] * len(X), NAMES[y])
    shown = cli(ASKING, typed="", code=3).stderr
    assert r"name: \x1b]0;title\x07\n\x9b2J" in shown


def test_a_person_may_answer_pairs():
    assert "Type y or n" in cli(ASKING + "--pairs", typed="maybe\nN\nyes\n/q\n", code=3).stderr
    with fr.PairRecovery(X, journal="out.csv.journal") as run:
        assert list(run.answers.values()) == [False, True]


class Terminal:
    """The command line in a process of its own, on a real terminal."""

    def __init__(self, line):
        self.fd, theirs = os.openpty()
        command = [sys.executable, "-m", "fastrecover", *line.split()]
        self.process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)

    def question(self):
        """The row that is asked about next, or None once the process has ended."""
        self.shown = ""
        while not self.shown.endswith("Label: "):
            if not select.select([self.fd], [], [], 120)[0]:
                self.process.kill()
            try:
                data = os.read(self.fd, 4096)
            except OSError:
                data = b""
            if not data:
                os.close(self.fd)
                return None
            self.shown += data.decode()
        return int(re.findall(r"Row (\d+)", self.shown)[-1])

    def type(self, text):
        os.write(self.fd, f"{text}\n".encode())
        return self.question()


@posix
def test_a_person_skips_undoes_quits_interrupts_and_finishes():
    terminal = Terminal(ASKING)
    skipped = terminal.question()
    slipped = terminal.type("/skip")
    following = terminal.type("slip")
    assert terminal.type("/undo") == slipped
    assert terminal.type(NAMES[y[slipped]]) == following
    assert terminal.type("/quit") is None
    assert terminal.process.wait() == 3
    assert written()["label"][slipped] == NAMES[y[slipped]]

    terminal = Terminal(ASKING)
    answered = [skipped, slipped, terminal.question()]
    terminal.type(NAMES[y[answered[-1]]])
    time.sleep(0.3)  # Python misses a signal that comes just as it starts to read.
    terminal.process.send_signal(signal.SIGINT)
    assert terminal.question() is None
    assert terminal.process.wait() == 130
    assert "resumes from the answers" in terminal.shown

    terminal = Terminal(ASKING)
    row = terminal.question()
    while row is not None:
        answered.append(row)
        row = terminal.type(NAMES[y[row]])
    assert terminal.process.wait() == 0
    assert len(answered) == len(set(answered))
    assert written()["label"] == NAMES[y].tolist()
