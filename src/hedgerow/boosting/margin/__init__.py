"""The vote with the largest margin, found by solving the game between rows and learners outright.

classifier, pruning  the estimator, and `prune`
path                 chooses nu on held-out rows
solver               the game: Newton steps on a growing set of learners, and the certificate
quadratic, search    a Newton step's direction, and its length
stumps, pools        the learners on offer: every stump, or a list that may grow
block                a block of rows, with all that the solver asks of it
response, ballots    the kernels of the rows' player, and those of the learners' player
"""
