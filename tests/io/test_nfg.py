import contextlib

import numpy as np
import pytest

from hedgerow import InputError
from hedgerow.io.nfg import parse_nfg

HEAD = 'NFG 1 R "A \\"small\\" game {" { "Row" "Column" }\n'
PAYOFFS = HEAD + '{ 2 3 } "comment"\n1 -1 4 -4 1/2 -0.5 0 0 -3e0 3 1 -1\n'
OUTCOMES = (
    HEAD
    + """{ { "up" "do\\"wn" } { "a" "" "c}" } }
""
{ { "win" 1, -1 } { "" 4 -4 } { "" 1/2, -.5 } { "" -3, 3 } }
1 2 3 0 4 1
"""
)


@pytest.mark.parametrize("text", [PAYOFFS, OUTCOMES])
def test_both_forms_run_down_the_columns(text):
    assert parse_nfg(text, "g").values.tolist() == [[1, 0.5, -3], [4, 0, 1]]


def test_labels():
    assert parse_nfg(OUTCOMES, "g")[1:] == (["up", 'do"wn'], ["a", "2", "c}"])


def test_a_constant_sum_may_be_rounded():
    assert parse_nfg(HEAD + "{ 3 1 } 0.1 0.2 0.3 0 1/3 -1/30", "g").values.shape == (3, 1)


@pytest.mark.parametrize(
    "text, message",
    [
        (
            HEAD + "{ 2 2 } 9 9 10 0 0 10 1 1",
            "not constant-sum.* 2 in row 2, column 2, but to 18 in row 1, col",
        ),
        (HEAD + "{ 2 1 } 1e-20 0 2e-20 0", "not constant-sum"),
        (HEAD + "{ 1000000000 1000000000 } 1 -1", "claims 1,000,000,000 x 1,000,000,000"),
        (HEAD + "{ 5000 5000 } 1 -1", "needs 50,000,000 payoffs.* has 2"),
        (HEAD + "{ 0 2 }", "claims 0 x 2"),
        (HEAD + "{ " + "9" * 5000 + " 2 }", "a count or a list of strategies in line 2"),
        (PAYOFFS + "7", "has more"),
        (PAYOFFS.replace("1/2", "1/0"), "payoff 5 is '1/0'"),
        (PAYOFFS.replace("1/2", "nan"), "payoff 5 is 'nan'"),
        (PAYOFFS.replace('"Row"', '"Row" "Third"'), "3 players"),
        (OUTCOMES.replace("0 4 1", "0 5 1"), "cell 5 has outcome 5, but there are 4"),
        (OUTCOMES.replace("4 -4", "4"), "expected an outcome.* line 4"),
        (HEAD, "the end of the file"),
    ],
)
def test_faults_are_named(text, message):
    with pytest.raises(InputError, match=message):
        parse_nfg(text, "g")


def damaged(text, rng):
    pieces = [
        '"',
        "{",
        "}",
        "\\",
        "/",
        ",",
        "-",
        " ",
        "\n",
        "0",
        "9" * 30,
        "e999",
        "inf",
        "\0",
        "٣",
        "\x85",
        "",
    ]
    for _ in range(rng.integers(1, 4)):
        start = rng.integers(len(text) + 1)
        text = (
            text[:start] + pieces[rng.integers(len(pieces))] + text[start + rng.choice([0, 1, 2, 9, 999]) :]
        )
    return text


def test_damaged_files_give_a_matrix_or_a_message():
    rng, read = np.random.default_rng(0), 0
    for text in [PAYOFFS, OUTCOMES] * 1500:
        with contextlib.suppress(InputError):
            values, rows, columns = parse_nfg(damaged(text, rng), "g")
            assert values.shape == (len(rows), len(columns))
            assert np.isfinite(values).all()
            read += 1
    assert 100 < read < 2000
