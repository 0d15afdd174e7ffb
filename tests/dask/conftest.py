"""One real cluster for all these tests: two worker processes on loopback, of one thread and of two."""

import dask
import numpy as np
import pytest
from distributed import Client

from hedgerow.dask.session import local_cluster


@pytest.fixture(scope="session")
def shared_client():
    with local_cluster(1, 1, memory_limit=None, silence_logs=False) as cluster:
        cluster.new_spec["options"] = {**cluster.new_spec["options"], "nthreads": 2}
        cluster.scale(2)
        with Client(cluster, set_as_default=False, direct_to_workers=True) as client:
            client.wait_for_workers(2)
            yield client


@pytest.fixture
def client(shared_client):
    with shared_client.as_current(), dask.config.set(scheduler="distributed"):
        yield shared_client


@pytest.fixture(scope="session")
def rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 6)).astype(np.float32)
    y = np.digitize(X[:, 0] * X[:, 1] + X[:, 2] + 0.3 * rng.normal(size=len(X)), [-0.7, 0.7])
    X[rng.random(X.shape) < 0.02] = np.nan
    return X, y
