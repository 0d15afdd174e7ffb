import pytest

from hedgerow import InputError
from hedgerow.core.blocks import row_spans
from hedgerow.core.budget import Budget
from hedgerow.core.threads import parallel_map, thread_count


def test_nested_maps_keep_their_order():
    table = parallel_map(lambda a: parallel_map(lambda b: a * b, range(20), 3), range(20), 3)
    assert table == [[a * b for b in range(20)] for a in range(20)]


def test_an_error_in_any_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        parallel_map(lambda number: 1 / (number - 37), range(100), 4)


def test_the_default_count_obeys_openmp(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (thread_count(None), thread_count(3), thread_count(-999)) == (1, 3, 1)
    with pytest.raises(InputError, match="n_jobs"):
        thread_count(0)


@pytest.mark.parametrize(("rows", "parts", "least"), [(0, 3, 1), (5, 9, 1), (100, 3, 40), (1001, 4, 1)])
def test_spans_cover_the_rows(rows, parts, least):
    spans = row_spans(rows, parts, least=least)
    assert [row for span in spans for row in range(rows)[span]] == list(range(rows))
    assert len(spans) == max(1, min(parts, rows // least))


def test_the_bar_goes_to_standard_error_and_shows_text_as_it_is(capsys):
    with Budget("[bold]work", verbose=True) as budget:
        budget.report(1, 2, "[red]half")
    out, err = capsys.readouterr()
    assert not out
    assert "[bold]work" in err and "[red]half" in err
