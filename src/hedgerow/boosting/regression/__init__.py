"""Boosted regression.

regressor      the estimator
least_squares  the default: each tree is fitted to what the others have left
r2             AdaBoost.R2, for a given learner: rows are weighted by their loss, and the vote is a median
"""
