"""Model files that are changed inside and sealed again, so that the checksum cannot catch them.

HEDGEROW_FUZZ_ROUNDS=5000 NUMBA_BOUNDSCHECK=1 makes this a long run that also sees reads outside an array.
"""

import contextlib
import copy
import json
import os
import random
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hedgerow
from hedgerow.core.errors import InputError
from hedgerow.io.model_file import seal, unseal

SAVED = Path(__file__).parent / "saved"
CASES = json.loads((SAVED / "expected.json").read_text("utf-8"))
ROUNDS = int(os.environ.get("HEDGEROW_FUZZ_ROUNDS", 120))
ODD_VALUES = [None, True, -1, 0, 1, 2, 255, 256, 70_000, 1 << 40, -0.5, 1e308, "", "a", ["list", []]]


def places(node):
    """Yield every container in the JSON with each of its keys."""
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(min(len(node), 8)):
            yield node, key
            yield from places(node[key])


def change_json(tree, tensors, rng):
    spots = list(places(tree))
    (node, key), (other, its_key) = rng.choice(spots), rng.choice(spots)
    if rng.random() < 0.15:
        del node[key]
    else:
        node[key] = copy.deepcopy(rng.choice([other[its_key], *rng.sample(ODD_VALUES, 3)]))


def change_array(tree, tensors, rng):
    arrays = [node for node, key in places(tree) if key == 0 and node[0] == "array"]
    _, name, _, shape, _ = rng.choice([node for node in arrays if tensors[node[1]].size])
    flat = tensors[name] = tensors[name].copy()
    at = rng.randrange(flat.size)
    if rng.random() < 0.2 and shape:  # A shape that is right for the array, and wrong for the model.
        shape[rng.randrange(len(shape))] += rng.choice([-1, 1])
        tensors[name] = np.resize(flat, np.prod(shape))
    else:
        odd = [np.nan, np.inf, 1e300] if flat.dtype.kind == "f" else [255, 65_535, flat.size, 2**31 - 1]
        value = rng.choice([*odd, -1, 0, flat[at].item() + 1, flat[at].item() - 1, rng.choice(flat)])
        flat[at] = np.array(value).astype(flat.dtype)


def use(model, method, rows):
    getattr(model, method)(rows)
    if hasattr(model, "contributions"):
        model.contributions(rows[:5])
    if hasattr(model, "recommend"):
        model.recommend(n=3)


@pytest.mark.parametrize("name", CASES)
def test_a_changed_model_is_refused_or_can_be_used(name, tmp_path):
    case, path, opened = CASES[name], tmp_path / "model", 0
    rows = pd.read_csv(SAVED / "rows.csv", parse_dates=["day"])[case["columns"]]
    good_tree, good_tensors = unseal(SAVED / f"{name}.hedgerow")
    for seed in range(ROUNDS):
        rng, tree, tensors = random.Random(seed), copy.deepcopy(good_tree), dict(good_tensors)
        with warnings.catch_warnings(action="ignore"):
            rng.choice([change_json, change_array])(tree, tensors, rng)
            path.write_bytes(seal(tree, tensors))
            with contextlib.suppress(InputError):
                model = hedgerow.load(path)
                opened += 1
                use(model, case["method"], rows)
    assert 0 < opened < ROUNDS * 3 / 4
