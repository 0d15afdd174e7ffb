import numpy as np
import pytest


@pytest.fixture(scope="session")
def make_ratings():
    def make(rows=60, columns=40, rank=3, share=0.5, noise=0.3, seed=0):
        """Return the observed pairs in random order, their values, and the whole noiseless matrix."""
        rng = np.random.default_rng(seed)
        truth = rng.standard_normal((rows, rank)) @ rng.standard_normal((rank, columns))
        chance = share * np.outer(rng.uniform(0.6, 1.4, rows), rng.uniform(0.6, 1.4, columns))
        pairs = rng.permutation(np.argwhere(rng.random((rows, columns)) < chance))
        return pairs, truth[tuple(pairs.T)] + noise * rng.standard_normal(len(pairs)), truth

    return make
