"""Predictions and scores of a novelty detector, for the commands."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.cli.display import Result
from hedgerow.cli.kinds import Job
from hedgerow.core.errors import InputError
from hedgerow.core.schema import listing
from hedgerow.core.types import Array
from hedgerow.io.labels import level_key

# What an outlier's label and an inlier's may be. A file of 1s alone fits two of these, and is refused.
_CONVENTIONS = [
    ("1", "0"),
    ("-1", "1"),
    ("true", "false"),
    ("yes", "no"),
    ("outlier", "inlier"),
    ("outlier", "normal"),
    ("anomaly", "normal"),
]


def verdicts(model: Any, scores: Array) -> dict[str, Array]:
    """Return the output's columns: -1 for an outlier or else 1, the score and the p-value."""
    prediction = np.where(scores >= model.offset_, 1, -1)
    return {"prediction": prediction, "score": scores, "p_value": model.calibration_.p_values(scores)}


def predict_rows(job: Job) -> Iterator[tuple[dict[str, Any], Any]]:
    """Yield the columns of `verdicts`."""
    if job.probabilities:
        raise InputError("--probabilities needs a classifier. A novelty detector always writes p-values.")
    for features, raw in job.batches():
        yield verdicts(job.model, job.model.score_samples(features)), raw


def score_rows(job: Job) -> Result:
    """Return the share of rows that are flagged and, if there are labels, how well those are matched."""
    from sklearn.metrics import average_precision_score, roc_auc_score

    model, labels = job.model, []
    if job.target is None and job.outlier is None and not (job.notes and job.notes.target):
        parts = [model.score_samples(features) for features, _ in job.batches()]
    else:
        parts, labels = map(
            list,
            zip(*((model.score_samples(x), y) for x, y in job.labelled_batches("category")), strict=True),
        )
    scores = np.concatenate(parts)
    flagged = scores < model.offset_
    result: Result = {"rows": len(scores), "flagged": flagged.sum(), "flagged_share": flagged.mean()}
    if not labels:
        return result
    texts = pa.concat_arrays([_as_text(part) for part in labels]).dictionary_encode()
    keys = np.array([level_key(text) for text in texts.dictionary.to_pylist()])
    outlier = _outlier_label(set(keys.tolist()), job.outlier)
    truth = (keys == outlier)[texts.indices.to_numpy()]
    both, novelty = truth.any() and not truth.all(), -np.maximum(scores, -1e300)
    return result | {
        "outlier_label": outlier,
        "outliers": truth.sum(),
        "auc": roc_auc_score(truth, novelty) if both else None,
        "average_precision": average_precision_score(truth, novelty) if both else None,
        "recall": flagged[truth].mean() if truth.any() else None,
        "precision": truth[flagged].mean() if flagged.any() else None,
        "false_alarm_rate": None if truth.all() else flagged[~truth].mean(),
    }


def _as_text(labels: Any) -> Any:
    texts = pc.cast(labels, pa.string())
    return texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts


def _outlier_label(found: set[str], named: str | None) -> str:
    if named is not None:
        if level_key(named) not in found and len(found) > 1:
            raise InputError(f"No row has the label {named!r}. The labels are {listing(sorted(found))}.")
        return level_key(named)
    meanings = {outlier in found: outlier for outlier, inlier in _CONVENTIONS if found <= {outlier, inlier}}
    if len(meanings) != 1:
        raise InputError(
            f"Name the label of outliers with --outlier. The labels are {listing(sorted(found))}."
        )
    return meanings.popitem()[1]
