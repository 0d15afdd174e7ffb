from datetime import datetime as day

import pyarrow as pa
import pytest

from hedgerow import InputError
from hedgerow.io.columns import ColumnReader
from hedgerow.io.read_options import ReadOptions

MANY = [str(number) for number in range(1, 200)]


def reader(options=None, **known):
    return ColumnReader("x", "t.csv", ReadOptions(**options or {}), **known)


def feed(reader, *cells):
    return reader.read(pa.chunked_array([cells], pa.string())).to_pylist()


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "+2", "-3e2", ".5", " 4 "], [1, 2, -300, 0.5, 4]),
        (["1", "?", "NA", None, "#DIV/0!", "-", "null"], [1, *[None] * 6]),
        ([*MANY, "2.6"], [*range(1, 200), 2.6]),
        (["1,5", "2,250"], [1.5, 2.25]),
        (["1,234.5", "1,000"], [1234.5, 1000]),
        (["1.234,5", "1.000"], [1234.5, 1000]),
        (["1\xa0234,5", "7"], [1234.5, 7]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (["(12)", "3-", "−4", "５"], [-12, -3, -4, 5]),
        (["$1,200.50", "-$3", "$4"], [1200.5, -3, 4]),
        (["45%", "2.5 %"], [45, 2.5]),
        (["3 kg", "4.5 kg", "6"], [3, 4.5, 6]),
        (["00.5", "10.5"], [0.5, 10.5]),
        (["007", "120"], ["007", "120"]),
        (["2", "3", "4", "5more"], ["2", "3", "4", "5more"]),
        (["3 kg", "4 lb"], ["3 kg", "4 lb"]),
        (["yes", "no", "NA", "?", "None"], ["yes", "no", None, None, "None"]),
        (["US", "NA", "?"], ["US", "NA", None]),
        (["TRUE", "false", "NA"], [True, False, None]),
        (["Yes", "yes", "YES.", "yes", "No", "no", "No"], [*["yes"] * 4, *["No"] * 3]),
        (["AA", "Aa", "aa", "AaBb", "aabb"], ["AA", "Aa", "aa", "AaBb", "aabb"]),
        (["La Paz", "La\xa0Paz "], ["La Paz", "La Paz"]),
        (["1.2.3", "1.10.0"], ["1.2.3", "1.10.0"]),
    ],
)
def test_a_column_gets_the_values_that_its_cells_mean(cells, values):
    assert feed(reader(), *cells) == values


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-31", "2024-02-03"],
        ["2024/01/31", "2024/2/3"],
        ["31/01/2024", "03/02/2024"],
        ["1/31/2024", "2/3/2024"],
        ["1/31/24", "2/3/24"],
        ["31.01.2024", "3.2.2024"],
        ["31 Jan 2024", "3 February 2024"],
        ["31-JAN-24", "03-Feb-24"],
        ["Jan 31, 2024", "Feb 3, 2024"],
        ["2024-01-31T01:00:00+01:00", "2024-02-03 00:00:00.000000000"],
        ["1/31/2024 12:00 AM", "2/3/2024 0:00"],
    ],
)
def test_date_spellings(cells):
    assert feed(reader(), *cells, "NA") == [day(2024, 1, 31), day(2024, 2, 3), None]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1,234", "5"], "'1,234'.*--decimal"),
        (["01/02/2024", "03/04/2024"], "'01/02/2024'.*--date-order"),
        ([*MANY, "about 7"], "row 200 has 'about 7'.*--missing.*--categories"),
        (["1.5", "2.5", "3,5"], "row 3 has '3,5'.*--decimal"),
        ([*MANY, *["unknown"] * 999], "--missing 'unknown'"),
        (["1", "inf"], "infinite in row 2"),
        (["2024-01-01", "2024-01-02", "2024-02-31"], "row 3 has '2024-02-31'"),
        (["30/01/2024", "31/01/2024", "31/02/2024"], "row 3 has '31/02/2024'"),
        (["30/01/2024", "31/01/2024", "01/31/2024"], "row 3 has '01/31/2024'"),
        ([*(f"{number}%" for number in MANY), "0.06"], "row 200 has '0.06'"),
    ],
)
def test_doubt_is_an_error_that_names_the_cell(cells, message):
    with pytest.raises(InputError, match=message):
        feed(reader(), *cells)


def test_options_settle_doubt():
    assert feed(reader({"decimal": ","}), "1,234", "1.234") == [1.234, 1234]
    assert feed(reader({"date_order": "mdy"}), "01/02/2024") == [day(2024, 1, 2)]
    assert feed(reader({"missing": ("99", "gone")}), "99.00", "gone", "1") == [None, None, 1]
    assert feed(reader(literal=True), "yes", "Yes") == ["yes", "Yes"]
    assert feed(reader(kind="number"), "007") == [7]
    assert feed(reader(kind="text"), "007", "7.0", "NA") == ["007", "7.0", "NA"]


def test_a_point_before_three_digits_is_doubtful_among_semicolons():
    with pytest.raises(InputError, match="--decimal"):
        feed(reader(wary=True), "1.234", "12")
    assert feed(reader(wary=True), "1.234", "1.5") == [1.234, 1.5]


def test_training_decides_only_what_the_cells_leave_open():
    assert feed(reader(kind="number", decimal=","), "1.234") == [1234]
    assert feed(reader(kind="number", decimal=","), "1.234", "1.5") == [1.234, 1.5]
    assert feed(reader(kind="date", date_order="dmy"), "01/02/2024") == [day(2024, 2, 1)]
    assert feed(reader(kind="date", date_order="dmy"), "01/02/2024", "01/13/2024")[0] == day(2024, 1, 2)


@pytest.mark.parametrize(
    ("known", "first", "second"),
    [
        ({"kind": "date", "date_order": "dmy"}, "01/02/2024", "01/13/2024"),
        ({"kind": "number"}, "1.234", "1.234,5"),
        ({"kind": "number", "decimal": ","}, "1.234", "1.5"),
    ],
)
def test_a_later_batch_cannot_change_the_reading(known, first, second):
    column = reader(**known)
    feed(column, first)
    with pytest.raises(InputError, match="row 2"):
        feed(column, second)


def test_a_unit_must_be_that_of_training():
    assert feed(reader(kind="number", unit="kg"), "3 kg", "4") == [3, 4]
    for unit, cell in (("kg", "3 lb"), ("", "45%"), ("%", "0.45")):
        with pytest.raises(InputError, match="must hold numbers"):
            feed(reader(kind="number", unit=unit), cell)


def test_categories_are_matched_to_the_levels_of_training():
    column = reader(kind="category", levels=["007", "NA", "Oslo", "a", "A", " padded"])
    cells = ["7", "NA", "OSLO.", "a", "A", "padded", "?", "Rome", "Rome"]
    assert feed(column, *cells) == ["007", "NA", "Oslo", "a", "A", " padded", None, "Rome", "Rome"]
    assert "'Rome', in 2 of 9 rows" in column.closing_notices()[-1]


def test_numbers_never_become_categories_in_silence():
    for cells in (["007", "12"], ["1", "2", "3", "many"]):
        column = reader()
        feed(column, *cells)
        assert "read as categories" in column.notices[0]
