from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

HOSTILE = "<script>alert(1)</script>$x^{$"


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("src", "href"))]

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize(
    "making",
    [
        ("fit", "-t", "sold", "--rounds", "12", "--drop", "price"),
        ("fit", "-t", "town", "--model", "margin"),
        ("fit", "-t", "price", "--rounds", "12"),
        ("novelty",),
        ("complete", "--user", "town", "--item", HOSTILE, "--rating", "price"),
    ],
)
def test_a_report_is_one_page_in_which_users_text_stays_text(run, making):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({HOSTILE: rng.integers(9, size=300), "town": [HOSTILE, "b", "c"] * 100})
    frame["price"] = frame[HOSTILE] + 5 * (frame.town == "b") + rng.normal(size=300)
    frame.assign(sold=np.where(frame.price > 5, HOSTILE, "no")).to_csv("table.csv", index=False)
    assert run(making[0], "table.csv", *making[1:], "-o", "model").status == 0
    assert run("report", "model", "-o", "bare.html").status == 0
    outcome = run("report", "model", "table.csv")
    assert outcome.status == 0, outcome.err
    page = Page(Path("report.html").read_text("utf-8"))
    assert "script" not in page.tags
    assert {"img", "svg"} & set(page.tags)
    assert all(link.startswith(("data:", "#")) for link in page.links)
    assert HOSTILE in page.text or "price" in making[-3:]  # Those have the name only in pictures.
