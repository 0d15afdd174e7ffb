from pathlib import Path

import pandas as pd
import pytest


def test_a_labelled_game(run):
    Path("g.csv").write_text(",dive,stay\nleft,5,1\nright,2,4\n=slip,0,0\n")
    result = run("game", "g.csv", "--json", "-o", "out.csv").json
    assert result["certificate"]["lower"] <= 3 <= result["certificate"]["upper"]
    assert result["row_strategy"] == pytest.approx([1 / 3, 2 / 3, 0])
    assert result["column_labels"] == ["dive", "stay"]
    written = pd.read_csv("out.csv")
    assert list(written.probability) == pytest.approx([1 / 3, 2 / 3, 0, 0.5, 0.5])
    assert not written.strategy[2].startswith("=")
    text = run("game", "g.csv").out
    assert "0.666667" in text
    assert "slip" not in text


def test_maximum_entropy(run):
    Path("g.csv").write_text("0,-1,1\n1,0,-1\n-1,1,0\n-1,1,0\n")
    result = run("game", "g.csv", "--max-entropy", "--json").json
    assert result["row_strategy"] == pytest.approx([1 / 3, 1 / 3, 1 / 6, 1 / 6])


@pytest.mark.parametrize("text", ["winner,loser\nb,a\nb,a\nb,a\na,b\n", ",a,b\na,,0.25\nb,0.75,\n"])
def test_ranking(run, text):
    Path("r.csv").write_text(text)
    ranking = run("game", "r.csv", "--rank", "--json").json["ranking"]
    assert [(row["agent"], row["rating"]) for row in ranking] == [("b", 0), ("a", -0.25)]


@pytest.mark.parametrize(
    "text, options, message",
    [
        (",a,b\nx,1,\ny,2,3\n", [], "row 'x', column 'b' is nan"),
        ("5,1\n2,\n", [], "row 2, column 2 is nan"),
        ('NFG 1 R "" { "1" "2" } { 2 1 } 1 1 0 3', [], "not constant-sum"),
        ("5,1\n2,4\n", ["--method", "lp"], "method must be"),
    ],
)
def test_faults_exit_with_2(run, text, options, message):
    Path("g.txt").write_text(text)
    outcome = run("game", "g.txt", *options)
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err
