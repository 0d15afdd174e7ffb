"""`to_onnx`: choose the inputs and the writer for a model."""

import json
import os
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from hedgerow.core.errors import InputError
from hedgerow.core.extras import needs_extra
from hedgerow.core.schema import listing
from hedgerow.io.atomic import atomic_output

if TYPE_CHECKING:
    from onnx import ModelProto


def to_onnx(
    model: Any,
    path: str | os.PathLike[str] | None = None,
    *,
    dtype: Any = "float64",
    by_column: bool | None = None,
) -> "ModelProto":
    """Return a fitted tree model or SVDD as an ONNX model, and write it to `path` if one is given.

    A classifier's outputs are `label` and `probabilities`, and a regressor's is `prediction`. SVDD's are
    `label`, `scores` (its `decision_function`) and `p_values`.
    NaN is a missing number, and "" a missing category.

    Parameters
    ----------
    dtype : "float64" or "float32"
        The type of the input's numbers. The arithmetic is in float64 either way.
    by_column : bool, optional
        Take an input of shape (rows, 1) for each column, named as it is, in place of one matrix `X`.
        The default does so if the model has categories, which are inputs of strings.

    Raises
    ------
    InputError
        If the model is of another kind, or holds a learner or kernel of your own.
    """
    with needs_extra("onnx", "ONNX export"):
        from hedgerow.io.onnx_export.graph import Graph
    from hedgerow.io.onnx_export.inputs import Inputs

    write = _writer(model)
    check_is_fitted(model)
    if dtype not in ("float64", "float32", np.float64, np.float32):
        raise InputError(f'dtype must be "float64" or "float32"; got {dtype!r}.')
    schema = model.schema_
    categories = [column.name for column in schema.special.values() if column.kind == "category"]
    if categories and by_column is False:
        raise InputError(f"A matrix of numbers cannot hold the categories {listing(categories)}.")
    graph = Graph()
    write(graph, Inputs(graph, schema, dtype, bool(by_column or categories)), model)
    notes = {"columns": schema.names, "classes": getattr(model, "classes_", np.zeros(0)).tolist()}
    result = graph.to_model(
        type(model).__name__, {key: json.dumps(value, default=str) for key, value in notes.items() if value}
    )
    if path is not None:
        with atomic_output(path) as stream:
            stream.write(result.SerializeToString())
    return result


def _writer(model: Any) -> Any:
    from hedgerow.ball.svdd import SVDD
    from hedgerow.boosting.regression.regressor import AdaBoostRegressor
    from hedgerow.boosting.voter import Voter
    from hedgerow.io.onnx_export import ball, votes

    writers = {
        Voter: votes.write_classifier,
        AdaBoostRegressor: votes.write_regressor,
        SVDD: ball.write_detector,
    }
    for kind, writer in writers.items():
        if isinstance(model, kind):
            return writer
    raise InputError(f"ONNX export takes a boosted tree model or an SVDD, not a {type(model).__name__}.")


def describe(values: Any) -> list[dict[str, Any]]:
    """Return the name, type and shape of each of a graph's inputs or outputs."""
    from onnx import TensorProto

    return [
        {
            "name": value.name,
            "type": TensorProto.DataType.Name(value.type.tensor_type.elem_type).lower(),
            "shape": [size.dim_param or size.dim_value for size in value.type.tensor_type.shape.dim],
        }
        for value in values
    ]
