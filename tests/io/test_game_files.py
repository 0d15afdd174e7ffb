import contextlib
import gzip

import numpy as np
import pandas as pd
import pytest

from hedgerow import InputError
from hedgerow.io.game_files import read_game
from hedgerow.io.read_options import ReadOptions

MATRIX = [[5, 1.5, -2], [2, 4, 0]]


@pytest.fixture
def read(tmp_path):
    def read(content, name="game.csv", row_labels=None, **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_game(tmp_path / name, ReadOptions(**options), row_labels)

    return read


@pytest.mark.parametrize(
    "text, rows, columns",
    [
        ("5,1.5,-2\n2,4,0", [1, 2], [1, 2, 3]),
        ("5,1.5,-2,\r\n2,4,0,\r\n\r\n", [1, 2], [1, 2, 3]),
        (" 5  1.5 -2\n 2  4    0\n", [1, 2], [1, 2, 3]),
        ("a,b,c\n5,1.5,-2\n2,4,0", [1, 2], "abc"),
        ("x,5,1.5,-2\ny,2,4,0", "xy", [1, 2, 3]),
        (",a,b,c\nx,5,1.5,-2\ny,2,4,0", "xy", "abc"),
        ("a,b,c\nx,5,1.5,-2\ny,2,4,0", "xy", "abc"),
        ("\ufeffmove;a;b;c\nx;5;1,5;-2\ny;2;4;0", "xy", "abc"),
        (",0,1,2\n0,5,1.5,-2\n1,2,4,0", "01", "012"),
        ("bid,2,4,6\n3,5,1.5,-2\n7,2,4,0", "37", "246"),
    ],
)
def test_tables_with_and_without_labels(read, text, rows, columns):
    game = read(text)
    assert (game.values.tolist(), list(game.rows), list(game.columns)) == (MATRIX, list(rows), list(columns))


@pytest.mark.parametrize("text", ["0,1,2\n-1,0,1\n-2,-1,0", "7", "1,5,2", "1\n2\n4", "0,1\n1,0"])
def test_a_first_row_of_payoffs_is_kept(read, text):
    assert read(text).values.tolist() == [list(map(float, row.split(","))) for row in text.split()]


def test_doubtful_labels_need_an_option(read):
    numbered = "0,1,2\n5,1.5,-2\n2,4,0\n1,1,1"
    for text in numbered, "5,x\n2,4":
        with pytest.raises(InputError, match="--header or --no-header"):
            read(text)
    assert read(numbered, header=True).values.shape == (3, 3)
    assert read(numbered, header=False).values.shape == (4, 3)
    indexed = "id,a,b,c\n1,5,1,2\n2,2,4,0\n3,1,1,1"
    with pytest.raises(InputError, match="--row-labels"):
        read(indexed)
    assert read(indexed, row_labels=True).values.shape == (3, 3)


@pytest.mark.parametrize(
    "text, message",
    [
        ("1,5\n3,4\n5\n7,8", "line 3"),
        ("5\n1,5\n3,4", "line 1"),
        ("1,5\nx,4\n5,6", "row 2 has 'x'"),
        ("1,5\n3,inf", "infinite in row 2"),
        ("", "empty"),
        ('EFG 2 R "tree"', "game tree"),
    ],
)
def test_faults_are_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_parquet_with_an_index_and_compressed_nfg(read):
    game = read(pd.DataFrame(MATRIX, ["x", "y"], ["a", "b", "c"]).to_parquet())
    assert (game.values.tolist(), game.rows) == (MATRIX, ["x", "y"])
    assert read(gzip.compress(b'NFG 1 R "" { "" "" } { 1 1 } 3 -3'), "g.nfg.gz").values.tolist() == [[3]]


def test_npy_is_mapped_and_never_unpickled(tmp_path):
    path = tmp_path / "game.npy"
    np.save(path, np.array(MATRIX))
    assert isinstance(read_game(path).values, np.memmap)
    for array in np.array(MATRIX, object), np.zeros(3), np.array([["a"]]):
        np.save(path, array)
        with pytest.raises(InputError, match=r"game\.npy"):
            read_game(path)


def test_damaged_npy_gives_a_matrix_or_a_message(read, tmp_path):
    np.save(tmp_path / "sound.npy", np.array(MATRIX))
    sound, rng = (tmp_path / "sound.npy").read_bytes(), np.random.default_rng(0)
    with pytest.raises(InputError, match="damaged"):
        read(sound.replace(b"(2, 3), }" + b" " * 18, b"(1000000000, 1000000000), }"))
    for _ in range(300):
        content = bytearray(sound)
        content[rng.integers(6, 80)] = rng.choice(list(b"09(),'{-\0\xff"))
        with contextlib.suppress(InputError):
            assert read(bytes(content[: rng.choice([100, 150, 999, 999])])).values.ndim == 2
