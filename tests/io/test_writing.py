import csv

import pyarrow as pa
import pytest

from hedgerow import InputError
from hedgerow.io.tables import read_table
from hedgerow.io.writing import write_table

TABLE = {"name": ["a,b", 'say "hi"', "two\nlines", None, "é"], "x y": [0.1, 1e-300, None, -2.0, 1 / 3]}


@pytest.mark.parametrize("name", ["t.csv", "t.TSV", "t.parquet", "t.csv.gz"])
def test_batches_come_back_exactly(tmp_path, name):
    table = pa.table(TABLE)
    assert write_table([table[:2], table[2:]], tmp_path / name) == 5
    assert read_table(tmp_path / name).to_pydict() == TABLE


def test_no_cell_or_name_is_a_live_formula(tmp_path):
    live = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1"]
    harmless = ["-1", "+1", "-1.5e3", "-", "<=50K", "a;=1"]
    write_table(pa.table({"=name": live + harmless}), tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(newline="") as file:
        assert [row[0] for row in csv.reader(file)] == ["'=name", *(f"'{cell}" for cell in live), *harmless]
    assert '"a;=1"' in (tmp_path / "t.csv").read_text()


def test_a_missing_value_keeps_its_row_in_a_single_column(tmp_path):
    write_table(pa.table({"x": [1.0, None, 2.0]}), tmp_path / "t.csv")
    assert read_table(tmp_path / "t.csv").to_pydict() == {"x": [1, None, 2]}


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_a_fault_in_a_late_batch_leaves_the_old_file(tmp_path, name):
    def batches():
        yield pa.table(TABLE)
        raise InputError("late")

    (tmp_path / name).write_text("old")
    with pytest.raises(InputError, match="late"):
        write_table(batches(), tmp_path / name)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
