"""The array API path, on a stand-in device whose arrays NumPy cannot read, and on PyTorch if it is there."""

import array_api_strict
import numpy as np
import pytest

from hedgerow import SVDD, InputError, enclosing_ball
from hedgerow.ball.device import OnDevice
from hedgerow.core.device import Device, to_host


@pytest.fixture(params=["strict", "torch"])
def send(request):
    if request.param == "torch":
        return pytest.importorskip("torch").asarray
    return lambda array: array_api_strict.asarray(array, device=array_api_strict.Device("device1"))


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int32])
def test_the_ball_is_the_same(send, dtype):
    points = (np.random.default_rng(0).normal(size=(20_000, 30)) * 100 + 1e6).astype(dtype)
    there, here = enclosing_ball(send(points)), enclosing_ball(points)
    assert Device.of(there.center) == Device.of(send(points))
    assert there.radius == pytest.approx(here.radius, rel=1e-9)
    assert to_host(there.support).tolist() == here.support.tolist()
    assert np.linalg.norm(points - to_host(there.center), axis=1).max() <= there.radius


@pytest.mark.parametrize(
    ("points", "message"),
    [
        ([[0.0], [np.nan]], "Point 1 holds NaN"),
        (np.empty((0, 2)), "no rows"),
        ([1.0], "reshape"),
        ([[1j]], "real"),
    ],
)
def test_bad_points_are_named(send, points, message):
    with pytest.raises(InputError, match=message):
        enclosing_ball(send(np.array(points)))


@pytest.mark.parametrize(
    "options", [{}, {"gamma": 300.0}, {"kernel": "laplacian"}, {"kernel": "linear"}, {"kernel": "poly"}]
)
def test_svdd_is_the_same(send, options, monkeypatch):
    X, sums, summer = np.random.default_rng(0).normal(size=(700, 3)), [], OnDevice.summer
    monkeypatch.setattr(OnDevice, "summer", lambda *arguments: sums.append(1) or summer(*arguments))
    here = SVDD(tol=1e-9, **options).fit(X[:500])
    assert not sums
    there = SVDD(tol=1e-9, **options).fit(send(X[:500]), sample_weight=send(np.ones(500)))
    assert sums
    assert there.kernel_ == here.kernel_
    assert there.certificate_.upper == pytest.approx(here.certificate_.upper, rel=1e-8)
    assert Device.of(there.predict(send(X))) == Device.of(send(X))
    np.testing.assert_allclose(to_host(there.score_samples(send(X))), here.score_samples(X), 1e-6, 1e-6)
