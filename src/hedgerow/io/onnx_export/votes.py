"""The outputs of boosted models, from their trees' scores."""

import numpy as np

from hedgerow.boosting.ensemble import tree_vote
from hedgerow.boosting.regression.regressor import AdaBoostRegressor
from hedgerow.boosting.voter import Voter
from hedgerow.core.types import Array
from hedgerow.io.onnx_export.graph import Graph
from hedgerow.io.onnx_export.inputs import ROWS, Inputs
from hedgerow.io.onnx_export.trees import ForestWriter


def write_classifier(graph: Graph, inputs: Inputs, model: Voter) -> None:
    """Add the outputs of `predict` and `predict_proba`."""
    vote, labels = tree_vote(model, "to_onnx"), _as_tensor(model.classes_)
    scores = ForestWriter(graph, inputs, vote.forest).scores(*vote.node_votes, model._base_scores())
    if vote.classes == 2:
        scores = graph.apply("Mul", scores, [0.0, 1.0])
    best = graph.apply("ArgMax", scores, axis=1, keepdims=0)
    graph.output("label", graph.apply("Gather", labels, best), labels.dtype, [ROWS])
    shares = graph.apply("Softmax", graph.apply("Div", scores, model.temperature_), axis=1)
    graph.output("probabilities", shares, np.float64, [ROWS, vote.classes])


def write_regressor(graph: Graph, inputs: Inputs, model: AdaBoostRegressor) -> None:
    """Add the output of `predict`."""
    vote = model._sum_of_trees("to_onnx")
    scores = ForestWriter(graph, inputs, vote.forest).scores(*vote.node_votes, np.array([model.intercept_]))
    graph.output("prediction", graph.apply("Squeeze", scores, np.array([1])), np.float64, [ROWS])


def _as_tensor(classes: Array) -> Array:
    """Return labels as int64, float64 or booleans if they are such, and else as text."""
    labels = np.array(classes.tolist()) if classes.dtype.kind in "fiubO" else classes
    return labels if labels.dtype.kind in "fiub" else np.array([str(label) for label in classes], object)
