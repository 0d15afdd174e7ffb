"""Predictions and scores of a classifier, for the commands."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from hedgerow.cli.display import Result, Shown, tell
from hedgerow.cli.kinds import Job
from hedgerow.core.errors import InputError
from hedgerow.core.schema import level_text, listing
from hedgerow.core.types import Array

_CELLS = 1 << 22  # Probabilities held at a time.


def predict_rows(job: Job) -> Iterator[tuple[dict[str, Any], Any]]:
    """Yield the column `prediction` and, if asked, `probability_CLASS` for each class."""
    model = job.model
    classes = pa.array(model.classes_.tolist())
    for features, raw in job.batches():
        for rows in _slices(len(raw), len(classes)):
            shares = model.predict_proba(features[rows])
            best = shares.argmax(axis=1).astype(np.int32)
            text = pa.types.is_string(classes.type)
            columns = {
                "prediction": pa.DictionaryArray.from_arrays(best, classes) if text else classes.take(best)
            }
            if job.probabilities:
                columns |= {f"probability_{name}": shares[:, at] for at, name in enumerate(_names(model))}
            yield columns, raw[rows]


def score_rows(job: Job) -> Result:
    """Return the scores of the model on the file's labels."""
    return score(job.model, job.labelled_batches("category", _names(job.model)))


def score(model: Any, batches: Iterable[tuple[Any, Any]]) -> Result:
    """Return accuracy and its like. A label that the model does not know counts as an error."""
    names = _names(model)
    index, count = {name: at for at, name in enumerate(names)}, len(names)
    actual, predicted, right = np.zeros((3, count + 1), np.int64)
    loss, ranked = 0.0, []
    unknown: dict[str, None] = {}
    for features, labels in batches:
        encoded = pa.chunked_array([labels]) if isinstance(labels, pa.Array) else labels
        encoded = encoded.dictionary_encode().combine_chunks()
        found = [level_text(label) for label in encoded.dictionary.to_pylist()]
        codes = encoded.indices.to_numpy()
        unknown |= dict.fromkeys(found[at] for at in np.unique(codes) if found[at] not in index)
        truths = np.array([index.get(label, count) for label in found])[codes]
        for rows in _slices(len(truths), count):
            shares, truth = model.predict_proba(features[rows]), truths[rows]
            best, known = shares.argmax(axis=1), truth < count
            for tally, values in ((actual, truth), (predicted, best), (right, best[best == truth])):
                tally += np.bincount(values, minlength=count + 1)
            loss -= np.log(np.maximum(shares[known, truth[known]], np.finfo(float).eps)).sum()
            if count == 2:
                ranked.append((truth[known], shares[known, 1]))
    _report_unknown(list(unknown), names, int(actual[-1]), int(actual.sum()))
    total, present = int(actual.sum()), actual[:-1] > 0
    with np.errstate(invalid="ignore"):
        recall, precision = right[:-1] / actual[:-1], right[:-1] / predicted[:-1]
    return {
        "rows": total,
        "errors": total - int(right.sum()),
        "accuracy": share(right.sum() / total),
        "balanced_accuracy": share(recall[present].mean()),
        "commonest_class_share": share(actual.max() / total),
        "log_loss": rounded(loss / actual[:-1].sum()),
        "auc": rounded(_auc(*map(np.concatenate, zip(*ranked, strict=True))))
        if ranked and present.all()
        else None,
        "classes": [
            {
                "class": name,
                "rows": actual[at],
                "precision": rounded(precision[at]),
                "recall": rounded(recall[at]),
            }
            for at, name in enumerate(names)
        ],
    }


def share(value: float) -> Shown:
    """Show a share to people as a percentage."""
    return Shown(value, f"{value:.2%}")


def rounded(value: float) -> Shown:
    """Show a score to people with four decimals."""
    return Shown(value, f"{value:.4f}" if value == value else "-")


def _report_unknown(unknown: list[str], names: list[str], rows: int, total: int) -> None:
    fault = f"labels that the model was not fitted on: {listing(unknown)}. Its classes are {listing(names)}."
    if rows == total:
        raise InputError(f"All rows have {fault}")
    if rows:
        tell(f"{rows:,} of {total:,} rows count as errors, since they have {fault}")


def _auc(truth: Array, scores: Array) -> float:
    from sklearn.metrics import roc_auc_score

    return roc_auc_score(truth, scores)


def _names(model: Any) -> list[str]:
    return [level_text(label) for label in model.classes_.tolist()]


def _slices(rows: int, classes: int) -> Iterator[slice]:
    step = _CELLS // classes
    return (slice(start, min(rows, start + step)) for start in range(0, rows, step))
