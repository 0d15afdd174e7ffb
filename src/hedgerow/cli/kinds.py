"""Which module serves `predict` and `evaluate` for each kind of model, and what it is given."""

import contextlib
import importlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hedgerow.cli.display import tell
from hedgerow.core.errors import InputError
from hedgerow.io.read_options import ReadOptions

if TYPE_CHECKING:
    from hedgerow.io.matching import MatchedFile
    from hedgerow.io.training_file import TrainingFile

# Each module has `predict_rows(job)`, which yields (columns by name, raw rows) for each batch, and
# `score_rows(job)`, which returns a result.
KINDS = {
    "AdaBoostClassifier": "hedgerow.cli.classifiers",
    "MarginBoostClassifier": "hedgerow.cli.classifiers",
    "AdaBoostRegressor": "hedgerow.cli.regressors",
    "MatrixCompleter": "hedgerow.cli.completer_rows",
    "SVDD": "hedgerow.cli.novelty_rows",
    "LowRankImputer": "hedgerow.cli.impute",
}


@dataclass(frozen=True)
class Job:
    """A model, the file to use it on, and the options of `predict` and `evaluate`."""

    model: Any
    notes: "TrainingFile | None"
    rows: "MatchedFile"
    target: str | None = None
    probabilities: bool = False
    drop_unlabelled: bool = False
    outlier: str | None = None

    @property
    def kind(self) -> Any:
        """The module that serves this model."""
        name = type(self.model).__name__
        if name not in KINDS:
            raise InputError(f"This command cannot use a {name}.")
        return importlib.import_module(KINDS[name])

    def batches(self) -> Iterator[tuple[Any, Any]]:
        """Yield features for the model, and the raw rows that they came from."""
        return self.rows.batches(self.model.schema_)

    def labelled_batches(self, kind: str, levels: Sequence[str] | None = None) -> Iterator[tuple[Any, Any]]:
        """Yield features and their targets, read as a "number" or a "category" with these `levels`."""
        from hedgerow.io.training import labelled_rows

        trained_on = self.notes.target if self.notes else None
        if self.target is not None or self.rows.file.format == "libsvm":
            at = self.rows.file.find(self.target or 0)
        elif trained_on is not None:
            (at,) = self.rows.locate([trained_on])
        else:
            raise InputError("Name the column of true values with --target.")
        reader = self.rows.reader(at, self.target or trained_on or "label", kind=kind, levels=levels)
        above = used = 0
        for features, raw in self.rows.batches(self.model.schema_, at):
            truth = reader.read(raw.column(at))
            labelled = labelled_rows(truth, reader.name, self.drop_unlabelled, above)
            above += len(raw)
            if labelled is not None:
                features, truth = take_rows(features, labelled), truth.filter(labelled)
            if len(truth):
                used += len(truth)
                yield features, truth
        for notice in reader.closing_notices(unseen=False):  # What those mean is for the caller to say.
            tell(notice)
        if not used:
            raise InputError(f"No row has a value for {reader.name!r}.")


def take_rows(rows: Any, mask: Any) -> Any:
    """Return the rows of an Arrow table or array, or of a sparse matrix, where `mask` is true."""
    import numpy as np

    return rows.filter(mask) if hasattr(rows, "filter") else rows[np.asarray(mask)]


@contextlib.contextmanager
def open_job(
    model_path: Path, path: Path, reading: ReadOptions, threads: int | None = None, **options: Any
) -> Iterator[Job]:
    """Load a model, and open a table file to be read as its training file was."""
    from hedgerow.io.matching import open_matched
    from hedgerow.io.model_file import read_model

    model, notes = read_model(model_path)
    model.n_jobs = threads  # The count in the file suited the machine that trained it.
    with open_matched(path, reading, getattr(model, "schema_", None), notes) as rows:
        yield Job(model, notes, rows, **options)
