"""A file as people save it gives the clean file's table, or a message that names the cause."""

import csv
import gzip
import io
import os
import random
import sys
import threading

import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest

from hedgerow import InputError
from hedgerow.io import tables
from hedgerow.io.read_options import ReadOptions
from hedgerow.io.tables import open_table, read_table

CLEAN = "town,size,price\nOslo,3,1.5\nÅrhus,4,2.25\nBern,5,-3\n"
TABLE = {"town": ["Oslo", "Århus", "Bern"], "size": [3, 4, 5], "price": [1.5, 2.25, -3]}
ROWS = CLEAN.partition("\n")[2]


@pytest.fixture
def read(tmp_path):
    def read(content, text=(), **options):
        path = tmp_path / "a [1]*.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, ReadOptions(**options), text).to_pydict()

    return read


SAME = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.rstrip(),
    **{
        f"delimiter {mark!r}": CLEAN.replace(",", mark)
        for mark in (";", "\t", "|", "::", " ", "   ", ", ", " , ")
    },
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("2.25", '"2,25"'),
    "space before a quote": 'size, price, town\n3, 1.5, "Oslo"\n4, 2.25, "Århus"\n5, -3, "Bern"\n',
    "title": "Sales\nMade in 2024, by hand\n\n" + CLEAN,
    "title from a spreadsheet": "Sales,,\n,,\nExported,2024-01-01,\n" + CLEAN,
    "group names": "Place,Figures,\n" + CLEAN,
    "comments": "# one\n# two\n# three\n# four\n# five\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n"),
    "a line of spaces": CLEAN.replace("Bern", "  \nBern"),
    "rows of delimiters": CLEAN + ",,\n,,\n",
    "delimiter ends each line": CLEAN.replace("\n", ",\n"),
    "delimiter ends each row": "town,size,price\n" + ROWS.replace("\n", ",\n"),
    "delimiter ends the header": "town,size,price,\n" + ROWS,
    "units": CLEAN.replace("price\n", "price\n,m2,[kr]\n"),
    "no units": CLEAN.replace("price\n", "price\n,-,-\n"),
    "a rule, as from a database": CLEAN.replace("price\n", "price\n----,----,-----\n"),
    "empty columns on the left": "".join(",," + line for line in CLEAN.splitlines(True)),
    "files joined end to end": CLEAN.replace("Bern", "\ufefftown,size,price\nBern"),
    "totals": CLEAN + "Total,12,0.75\n",
    "separate accents": CLEAN.replace("Å", "A\u030a"),
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("name", SAME)
def test_each_way_of_saving_gives_the_clean_table(read, name):
    assert read(SAME[name]) == TABLE


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_needs_its_option(read, encoding):
    with pytest.raises(InputError, match="--encoding"):
        read(CLEAN.encode(encoding))
    assert read(CLEAN.encode(encoding), encoding=encoding) == TABLE


@pytest.mark.parametrize(
    ("content", "names"),
    [
        (ROWS, ["column1", "column2", "column3"]),
        ("1,5;2,5\n3,5;4,5\n", ["column1", "column2"]),
        ("1,2,3\n1,5,4\n2,2,1\n", ["column1", "column2", "column3"]),
        ("?,,1\n2,3,4\n5,6,7\n", ["column1", "column2", "column3"]),
        ("red,yes\nblue,no\nred,yes\n", ["column1", "column2"]),
        ("colour,sold\nblue,no\nred,yes\n", ["colour", "sold"]),
        ("size,price\n" + ROWS, ["column1", "size", "price"]),
        (",size\n0,3\n1,4\n", ["column1", "size"]),
        ("0,1,2\n0.5,1.5,2.5\n3.5,4.5,5.5\n", ["0", "1", "2"]),
        ("land,2019,2020,2021\nNO,1,2,3\nDK,4,5,6\n", ["land", "2019", "2020", "2021"]),
        ("user,10,7,33\n1,4,5,3\n2,1,2,3\n", ["user", "10", "7", "33"]),
        ("town\nNew York\nSan Jose\nLa Paz\n", ["town"]),
    ],
)
def test_a_header_is_told_from_data(read, content, names):
    table = read(content)
    assert list(table) == names
    assert len(table[names[0]]) == content.count("\n") - (names[-1] != f"column{len(names)}")


@pytest.mark.parametrize(
    ("rows", "options"),
    [("NA,NA\n1,2\n3,4\n", {}), ("-,-\n1,2\n-,4\n5,6\n", {}), ("-,-\n1,2\n3,4\n", {"missing": ("-",)})],
)
def test_a_first_row_of_gaps_is_not_taken_for_units(read, rows, options):
    assert len(read("a,b\n" + rows, **options)["a"]) == rows.count("\n")


def test_a_title_is_no_row_when_the_header_is_read_as_one(tmp_path):
    for above in ("Sales,,\n,,\n", "sep=,\n", "Place,Figures,\n"):
        (tmp_path / "t.csv").write_text(above + CLEAN, "utf-8")
        with open_table(tmp_path / "t.csv", ReadOptions(header=False)) as file:
            assert file.sample[0] == list(TABLE)


def test_options_overrule_the_layout(read):
    assert read("1,2\n3,4\n", header=True) == {"1": [3], "2": [4]}
    assert read("a,b\nc,d\n", header=False) == {"column1": ["a", "c"], "column2": ["b", "d"]}
    assert read("x,y,z\n" + CLEAN, skip=1) == TABLE
    assert read(CLEAN.replace(",", "~~"), delimiter="~~") == TABLE


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n \n", "no rows"),
        ("a,b\n", "header but no rows"),
        (CLEAN.replace("Oslo,3,", "Oslo,"), "line 2 has a cell count of 2"),
        (CLEAN.replace("2.25", "2,25"), "line 3 has a cell count of 4"),
        ("a,b\n1,5,2\n7,5,3\n8,5,4\n", "line 1 has a cell count of 2"),
        ("x\n1,5\n2,5\n", "--delimiter"),
        ('a,b\n1,x\n2,"y\n3,z\n4,w\n', "never closed"),
        (gzip.compress(CLEAN.encode() * 50, mtime=0)[:-20], "cut short"),
        (b"PAR1 and no more", "damaged or inconsistent Parquet"),
        (b"PK\x03\x04 and no more", "no readable .xlsx"),
        ("1 1:0.5 3:1\n0 2:1\n", "LIBSVM"),
        ("a," * 100_001 + "\n", "limit is 100,000"),
        ("a" * 5_000_000, "characters in one line"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_fault_is_named(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_an_irregular_row_far_down_loses_and_repeats_nothing(read, monkeypatch):
    monkeypatch.setattr(tables, "_BATCH_BYTES", 1000)
    rows = [f'{row},"{"x" * 200}\n"' for row in range(12_000)]
    rows.insert(11_000, "  ")
    assert read("n,note\n\n" + "\n".join(rows))["n"] == list(range(12_000))
    with pytest.raises(InputError, match="line 24,004 has"):
        read("n,note\n\n" + "\n".join([*rows, "1,2,3"]))


def test_standard_input_and_pipes(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CLEAN.encode()))))
    assert read_table("-").to_pydict() == TABLE
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_text, args=(CLEAN, "utf-8")).start()
    assert read_table(tmp_path / "pipe").to_pydict() == TABLE


def test_parquet_keeps_its_types(read):
    sink = io.BytesIO()
    table = pa.table({"code": ["1", "NA"], "n": [1, 99], "user": [7, 8], "ok": [True, None]})
    pyarrow.parquet.write_table(table, sink)
    expected = {"code": ["1", "NA"], "n": [1, None], "user": ["7", "8"], "ok": [True, None]}
    assert read(sink.getvalue(), ["user"], missing=("99",)) == expected


def test_a_folder_of_parquet_files_is_one_table(tmp_path):
    with pytest.raises(InputError, match=r"no \.parquet file"):
        read_table(tmp_path)
    parts = {"year=2023/2": [1], "year=2023/10": [2.5], "year=2024/0": [None], "_drafts/0": [9]}
    for name, values in parts.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        pyarrow.parquet.write_table(pa.table({"x": values}), tmp_path / f"{name}.parquet")
    (tmp_path / "_SUCCESS").touch()
    assert read_table(tmp_path).to_pydict() == {"x": [1, 2.5, None], "year": [2023, 2023, 2024]}
    for columns, message in (({"x": ["a"]}, "inconsistent"), ({"y": [1]}, "has the columns 'x', 'y'")):
        pyarrow.parquet.write_table(pa.table(columns), tmp_path / "year=2024/1.parquet")
        with pytest.raises(InputError, match=message):
            read_table(tmp_path)


def test_a_cover_sheet_is_passed_over(read):
    book = openpyxl.Workbook()
    book.active.append(["Exported on Monday"])
    sheet = book.create_sheet("Data")
    for row in (list(TABLE), *zip(*TABLE.values(), strict=True)):
        sheet.append([None, *row])
    book.save(sink := io.BytesIO())
    assert read(sink.getvalue()) == TABLE


def test_a_workbook_gives_the_clean_table(read):
    book = openpyxl.Workbook()
    for row in (["Sales"], [], list(TABLE), *zip(*TABLE.values(), strict=True)):
        book.active.append(row)
    codes = book.create_sheet("Codes")
    for row in (["zip", "share"], [501, 1.234], [10001, "#DIV/0!"]):
        codes.append(row)
    codes["A2"].number_format = "00000"
    book.save(sink := io.BytesIO())
    assert read(sink.getvalue()) == TABLE
    assert read(sink.getvalue(), sheet="codes") == {"zip": ["00501", "10001"], "share": [1.234, None]}
    with pytest.raises(InputError, match="'Sheet', 'Codes'"):
        read(sink.getvalue(), sheet="other")


def test_text_in_a_workbook_can_have_another_decimal_mark_than_its_numbers(read):
    book = openpyxl.Workbook()
    for row in (["true", "typed"], [1.234, "1.234"], [2.5, "1.234,5"]):
        book.active.append(row)
    book.save(sink := io.BytesIO())
    assert read(sink.getvalue()) == {"true": [1.234, 2.5], "typed": [1234, 1234.5]}
    book.active["B3"], book.active["A3"] = "7", "2,5"
    book.active["A2"] = "1,5"
    book.save(sink := io.BytesIO())
    assert read(sink.getvalue()) == {"true": [1.5, 2.5], "typed": [1234, 7]}


def test_columns_are_found_as_people_type_them(tmp_path):
    (tmp_path / "t.csv").write_text(" Unit  Price ,a,A,b,b\n1,2,3,4,5\n")
    with open_table(tmp_path / "t.csv") as file:
        assert [file.find(name) for name in ("unit_price", "a", "A", "2", "-1", 0)] == [0, 1, 2, 1, 4, 0]
        with pytest.raises(InputError, match="columns 4, 5 are all called 'b'"):
            file.find("b")
        with pytest.raises(InputError, match="Did you mean 'Unit  Price'"):
            file.find("Unit Prise")


def test_what_the_csv_module_writes_comes_back(read):
    rng = random.Random(0)
    words = ["a,b", 'say "hi"', "two\nlines", "x;y", "it's", "tab\there", "#1", "plain", "ü"]
    for _ in range(60):
        count = rng.randint(2, 30)
        table = {"n": [rng.randint(-9999, 9999) / 16 for _ in range(count)]}
        table |= {f"t{at}": rng.choices(words, k=count) for at in range(rng.randint(1, 3))}
        writer = csv.writer(
            sink := io.StringIO(),
            delimiter=rng.choice(",;\t|"),
            quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
            lineterminator=rng.choice(["\n", "\r\n"]),
        )
        writer.writerows([table, *zip(*table.values(), strict=True)])
        assert read(sink.getvalue()) == table


def test_damaged_text_is_read_or_refused(read):
    rng = random.Random(0)
    pieces = [*'\n\r\0",; \t.-:/%e1é', "NA", "2024-01-31", "1/2/2024", "true", "inf", "9" * 30]
    refused = 0
    for _ in range(300):
        text = list(rng.choice([CLEAN, ROWS, SAME["decimal commas"], SAME["title"], "a\n1\n"]))
        for _ in range(rng.randint(1, 6)):
            at = rng.randrange(len(text))
            text[at : at + rng.randint(0, 2)] = [rng.choice(pieces)]
        try:
            read("".join(text))
        except InputError:
            refused += 1
    assert 0 < refused < 300
