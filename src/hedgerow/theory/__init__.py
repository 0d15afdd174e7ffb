"""What boosting guarantees: before any data is seen, and for a fitted model.

bounds    a bound on the true error, and the exact one from held-out rows
capacity  how many labellings a vote has, and the bound that follows
planning  the rounds and rows that reach a given error
pac       boosting by such a plan
fitted    the edges and bounds of a fitted model
"""

# Names load on first use, so that a plan needs neither Numba nor scikit-learn.
import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
