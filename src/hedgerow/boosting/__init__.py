"""Boosting: a game between weights on rows and votes on learners.

rounds             the algorithms, one round at a time
weights            what a round does on each block of rows
training           the rows of one fit, and its held-out folds
held_out           the loss and the temperature of a vote on rows that it has not seen
learners           scikit-learn estimators as weak learners
recipes, defaults  how to boost, and the recipes that are tried by default
race               chooses among recipes, and the count of rounds, on held-out rows
resuming           checkpoints
votes              a fitted vote
ensemble, voter    the methods that every boosted model has, and every classifier
adaboost, settings the classifier, and its parameters
margin/            the vote with the largest margin, and pruning
regression/        the regressor
"""
