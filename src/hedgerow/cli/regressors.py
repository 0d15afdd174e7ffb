"""Predictions and scores of a regressor, for the commands."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from hedgerow.cli.display import Result
from hedgerow.cli.kinds import Job
from hedgerow.core.errors import InputError
from hedgerow.core.targets import check_numbers


def predict_rows(job: Job) -> Iterator[tuple[dict[str, Any], Any]]:
    """Yield the column `prediction`."""
    if job.probabilities:
        raise InputError("--probabilities needs a classifier, and this model predicts a quantity.")
    for features, raw in job.batches():
        yield {"prediction": job.model.predict(features)}, raw


def score_rows(job: Job) -> Result:
    """Return the scores of the model on the file's target."""
    return score(job.model, job.labelled_batches("number"))


def score(model: Any, batches: Iterable[tuple[Any, Any]]) -> Result:
    """Return the root mean squared error, the mean absolute error and the share of variance explained."""
    pairs = [(check_numbers(truth, len(truth), "The target"), model.predict(rows)) for rows, truth in batches]
    truth, predictions = map(np.concatenate, zip(*pairs, strict=True))
    squared, variance = np.mean((predictions - truth) ** 2), truth.var()
    return {
        "rows": len(truth),
        "rmse": np.sqrt(squared),
        "mae": np.abs(predictions - truth).mean(),
        "r2": 1 - squared / variance if variance else None,
    }
