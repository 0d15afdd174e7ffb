import math
import sys
from decimal import Decimal

import numpy as np
import pytest

from hedgerow import Certificate, InputError
from hedgerow.core.display import Listing
from hedgerow.core.extras import needs_extra


def test_a_certificate_prints_its_bounds_reason_and_scope():
    certificate = Certificate(0.25, 0.7500004, False, "max_time ran out", "All <b>stumps</b>.")
    assert repr(certificate).splitlines() == [
        "The optimum lies in [0.25, 0.750001], a gap of 0.5.",
        "Not converged: max_time ran out.",
        "Scope: All <b>stumps</b>.",
    ]
    assert "&lt;b&gt;stumps" in certificate._repr_html_()


def test_printed_bounds_are_still_true_and_nearly_as_tight():
    rng = np.random.default_rng(0)
    for _ in range(500):
        lower = float(rng.normal() * 10.0 ** rng.integers(-20, 20))
        upper = lower + abs(lower) * 10.0 ** int(rng.integers(-17, 3))
        low, high = map(Decimal, Certificate(lower, upper, True, "", "").interval[1:-1].split(", "))
        assert float(low) <= lower <= upper <= float(high)
        assert float(high) - float(low) <= 1.25 * (upper - lower) + 2 * math.ulp(upper)
    assert Certificate(-math.inf, 1.0, False, "", "").interval == "[-inf, 1.0]"


def test_a_table_lines_up_wide_letters_and_obeys_no_label():
    table = Listing(["name", "n"], [["東京", 1200], ["\x1b[2J<i>", 0.5]], more=3)
    assert table.to_text().splitlines() == [
        "name          n",
        "東京          1,200",
        r"'\x1b[2J<i>'  0.5",
        "and 3 more",
    ]
    assert "<i>" not in table.to_html()


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with (
        pytest.raises(
            ImportError, match=r"Drawing needs matplotlib.*pip install 'hedgerow\[plot\]'"
        ) as caught,
        needs_extra("plot", "Drawing"),
    ):
        import matplotlib.pyplot  # noqa: F401
    assert isinstance(caught.value, InputError)
