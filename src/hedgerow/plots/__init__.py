"""Pictures of models and results. Each function draws on `ax`, or on a new figure, and returns the axes."""

from hedgerow.core.extras import needs_extra

with needs_extra("plot", "Drawing"):
    from hedgerow.plots.completion import penalty_path, spectrum
    from hedgerow.plots.features import contributions, importances, shape
    from hedgerow.plots.games import expert_weights, gap, strategies
    from hedgerow.plots.novelty import boundary, novelty_scores
    from hedgerow.plots.quality import calibration, confusion, learning_curve, margins, predictions

__all__ = [
    "boundary",
    "calibration",
    "confusion",
    "contributions",
    "expert_weights",
    "gap",
    "importances",
    "learning_curve",
    "margins",
    "novelty_scores",
    "penalty_path",
    "predictions",
    "shape",
    "spectrum",
    "strategies",
]
