import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from hedgerow import Certificate
from hedgerow.cli.app import COMMANDS
from hedgerow.cli.display import Shown, show


def test_help_imports_nothing_heavy():
    program = "import sys, hedgerow.cli; hedgerow.cli.main(['--help']); print(*sys.modules)"
    words = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout.split()
    assert set(COMMANDS) <= set(words)
    assert not {"numpy", "pyarrow", "numba", "sklearn", "scipy", "rich"} & set(words)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_takes_json(run, command):
    assert "--json" in run(command, "--help").out


@pytest.mark.parametrize("name", ["t.csv", "./t.csv", "soft", "hard"])
def test_no_command_overwrites_its_input(run, name):
    Path("t.csv").write_text("x,y\n1,a\n2,b\n")
    Path("soft").symlink_to("t.csv")
    Path("hard").hardlink_to("t.csv")
    outcome = run("fit", "t.csv", "-t", "y", "-o", name)
    assert (outcome.status, Path("t.csv").read_text()) == (2, "x,y\n1,a\n2,b\n")
    assert "is an input" in outcome.err


def test_standard_input_counts_as_an_input(run, monkeypatch):
    Path("t.csv").write_text("x,y\n1,a\n2,b\n")
    with Path("t.csv").open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        assert "is an input" in run("fit", "-", "-t", "y", "-o", "t.csv").err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_command_leaves_the_old_output(run, monkeypatch, number):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it.
    monkeypatch.setattr("hedgerow.io.writing._spell", lambda *_: signal.raise_signal(number))
    Path("out.csv").write_text("old")
    assert run("demo", "-o", "out.csv").status == 128 + number
    assert [file.read_text() for file in Path().iterdir()] == ["old"]


def test_a_result_is_strict_json_or_aligned_text(capsys):
    result = {
        "row_count": np.int64(1200),
        "score": Shown(np.nan, "none"),
        "certificate": Certificate(0.25, 1.0, True, "done", "all"),
        "parts": [{"name": "灯\n", "weight": 0.5}, {"name": "b", "weight": 12}],
    }
    show(result, as_json=True)
    data = json.loads(capsys.readouterr().out)
    assert (data["row_count"], data["score"], data["certificate"]["gap"]) == (1200, None, 0.75)
    show(result, as_json=False)
    lines = capsys.readouterr().out.splitlines()
    assert lines[:2] == ["Row count  1,200", "Score      none"]
    assert lines[-3:] == ["  Name  Weight", "  灯\\n     0.5", "  b         12"]
