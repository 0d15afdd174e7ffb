"""One pass over a file: the scores of `evaluate` on all its rows, and a bounded sample to draw."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from hedgerow.cli import regressors
from hedgerow.cli.display import Result, tell
from hedgerow.cli.kinds import Job
from hedgerow.core.errors import InputError
from hedgerow.core.types import Array

_SAMPLED = 10_000
_SAMPLED_CELLS = 20_000_000
_UNUSUAL = 20


class Lowest:
    """Of all the rows that were offered, those with the lowest keys, in order of key.

    `numbers` counts from 0 among the rows offered.
    """

    def __init__(self, most: int) -> None:
        self.most, self.offered = most, 0
        self.keys, self.numbers = np.zeros(0), np.zeros(0, np.int64)
        self.rows: Any = None
        self.truth: Any = None

    def offer(self, keys: Array, rows: Any, truth: Any = None) -> None:
        """Consider a batch: an Arrow table or a matrix, with an Arrow column of true values or None."""
        bar = self.keys[-1] if len(self.keys) == self.most else np.inf
        new = np.flatnonzero(keys < bar)
        keys = np.append(self.keys, keys[new])
        kept = np.argsort(keys, kind="stable")[: self.most]
        self.keys, self.numbers = keys[kept], np.append(self.numbers, self.offered + new)[kept]
        self.offered += rows.shape[0]
        self.rows = pick(_stack(self.rows, pick(rows, new)), kept)
        if truth is not None:
            self.truth = pick(_stack(self.truth, pick(pa.table([truth], ["truth"]), new)), kept)


@dataclass
class Evidence:
    """A model, and what a file showed of it. `unusual` is for a novelty detector."""

    model: Any
    target: str | None = None
    scores: Result = field(default_factory=dict)
    sample: Lowest = field(default_factory=lambda: Lowest(_SAMPLED))
    unusual: Lowest = field(default_factory=lambda: Lowest(_UNUSUAL))

    def watch(self, batches: Iterable[tuple[Any, Any]], labelled: bool) -> Iterator[tuple[Any, Any]]:
        """Pass on batches of features and either their true values or their raw rows, and sample them."""
        rng = np.random.default_rng(0)
        for rows, other in batches:
            if not sparse.issparse(rows):
                self.sample.most = min(_SAMPLED, 1 + _SAMPLED_CELLS // rows.shape[1])
            self.sample.offer(rng.random(rows.shape[0]), rows, other if labelled else None)
            if hasattr(self.model, "p_values"):
                self.unusual.offer(self.model.score_samples(rows), rows)
            yield rows, other


@dataclass(frozen=True)
class _WatchedJob(Job):
    evidence: Any = None

    def batches(self) -> Iterator[tuple[Any, Any]]:
        return self.evidence.watch(super().batches(), labelled=False)

    def labelled_batches(self, kind: str, levels: Sequence[str] | None = None) -> Iterator[tuple[Any, Any]]:
        return self.evidence.watch(super().labelled_batches(kind, levels), labelled=True)


def gather(job: Job) -> Evidence:
    """Read the job's file once. A boosted model is still explained on a file that lacks its target."""
    evidence = Evidence(job.model, job.notes.target if job.notes else None)
    watched = _WatchedJob(**vars(job), evidence=evidence)
    if hasattr(job.kind, "rated_pairs"):
        evidence.scores = regressors.score(
            job.model, evidence.watch(job.kind.rated_pairs(job), labelled=True)
        )
    elif hasattr(job.model, "staged_predict") and not _has_target(job):
        tell("The file has no column of true values, so the model is not measured. --target names one.")
        evidence.scores = {"rows": sum(len(raw) for _, raw in watched.batches())}
    else:
        evidence.scores = job.kind.score_rows(watched)
    return evidence


def pick(rows: Any, positions: Array) -> Any:
    """Return these rows of an Arrow table or a matrix."""
    return rows.take(positions) if isinstance(rows, pa.Table) else rows[positions]


def _stack(above: Any, below: Any) -> Any:
    if above is None:
        return below
    if isinstance(below, pa.Table):
        return pa.concat_tables([above, below], promote_options="permissive")
    return sparse.vstack([above, below], "csr") if sparse.issparse(below) else np.concatenate([above, below])


def _has_target(job: Job) -> bool:
    if job.target is not None or job.rows.file.format == "libsvm":
        return True
    try:
        return bool(job.notes and job.notes.target and job.rows.locate([job.notes.target]))
    except InputError:
        return False
