"""Nuclear-norm matrix completion: the solver, its certificate, and the estimators built on them."""
