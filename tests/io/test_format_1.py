"""Files of format 1 must open, and predict what they did, in every later release. Never write them again."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hedgerow

SAVED = Path(__file__).parent / "saved"
EXPECTED = json.loads((SAVED / "expected.json").read_text("utf-8"))


@pytest.mark.parametrize("name", EXPECTED)
def test_a_saved_model_predicts_what_it_did(name):
    case, model = EXPECTED[name], hedgerow.load(SAVED / f"{name}.hedgerow")
    rows = pd.read_csv(SAVED / "rows.csv", parse_dates=["day"])[case["columns"]]
    np.testing.assert_allclose(
        np.asarray(getattr(model, case["method"])(rows), float), case["values"], 1e-5, 1e-6
    )
