import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from hedgerow import InputError, enclosing_ball
from hedgerow.ball.enclosing import solve_ball
from hedgerow.ball.points import PointBlock
from hedgerow.ball.rows import largest
from hedgerow.core.blocks import ThreadBlocks
from hedgerow.core.budget import Budget


def brute_radius(points):
    """The smallest enclosing ball among those centred on the circumcentre of d + 1 or fewer points."""
    best = np.inf
    for size in range(1, points.shape[1] + 2):
        for chosen in itertools.combinations(points, size):
            edges = np.array(chosen[1:]).reshape(-1, points.shape[1]) - chosen[0]
            center = chosen[0] + np.linalg.pinv(edges) @ (edges**2).sum(axis=1) / 2
            best = min(best, np.linalg.norm(points - center, axis=1).max())
    return best


def assert_proved(points, ball, tol=1e-9):
    """Check both bounds from the returned answer alone, in extended precision."""
    points = np.asarray(points, np.longdouble)
    assert np.sqrt(((points - ball.center) ** 2).sum(axis=1).max()) <= ball.radius
    assert ball.weights.min() > 0
    assert ball.weights.sum() == pytest.approx(1, abs=1e-12)
    held = points[ball.support] - points[ball.support[0]]
    spread = np.sqrt(ball.weights @ ((held - ball.weights @ held) ** 2).sum(axis=1))
    assert ball.certificate.lower <= spread
    assert ball.certificate.upper == ball.radius <= ball.certificate.lower * (1 + tol)
    assert ball.certificate.converged


def test_an_obtuse_triangle_is_held_by_its_long_side():
    ball = enclosing_ball([(0, 0), (6, 0), (3, 1)])
    assert ball.center == pytest.approx([3, 0])
    assert ball.radius == pytest.approx(3)
    assert ball.support.tolist() == [0, 1]
    assert ball.weights == pytest.approx([0.5, 0.5])
    assert "radius 3, held in place by 2" in repr(ball)


@pytest.mark.parametrize("seed", range(24))
def test_it_equals_brute_force(seed):
    rng = np.random.default_rng(seed)
    shape = (rng.integers(1, 10), rng.integers(1, 4))
    points = rng.normal(size=shape) if seed % 2 else rng.integers(-2, 3, shape).astype(float)
    ball = enclosing_ball(points)
    assert ball.radius == pytest.approx(brute_radius(points), rel=1e-9)
    assert_proved(points, ball)


def _circle(count):
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return np.column_stack([np.cos(angles), np.sin(angles)])


@pytest.mark.parametrize(
    ("points", "radius"),
    [
        (np.array([[3.0, 4.0]]), 0),
        (np.tile([0.1, 0.7, 1e9], (1000, 1)), 0),
        (np.tile([[0.0, 0.0], [2.0, 0.0]], (5000, 1)), 1),
        (np.linspace(0, 2, 999)[:, None] * np.full(4, 0.5), 1),
        (_circle(20_000), 1),
        (_circle(500) @ np.eye(2, 30), 1),
        (np.array(list(itertools.product([-1.0, 1.0], repeat=9))), 3),
        (np.eye(600), np.sqrt(599 / 600)),
    ],
    ids=["one", "same", "two", "line", "circle", "flat", "cube", "simplex"],
)
def test_degenerate_points(points, radius):
    ball = enclosing_ball(points)
    assert ball.radius == pytest.approx(radius, rel=1e-9)
    assert_proved(points, ball)


@pytest.mark.parametrize(("count", "width"), [(50_000, 3), (3000, 40), (400, 700)])
@pytest.mark.parametrize("shape", ["normal", "sphere", "cauchy", "shell"])
def test_the_certificate_holds(count, width, shape):
    rng = np.random.default_rng(count)
    points = rng.standard_cauchy((count, width)) if shape == "cauchy" else rng.normal(size=(count, width))
    if shape in ("sphere", "shell"):
        points /= np.linalg.norm(points, axis=1, keepdims=True)
    if shape == "shell":
        points *= 1 + 1e-6 * rng.random((count, 1))
    assert_proved(points, enclosing_ball(points))


@pytest.mark.parametrize(("scale", "shift"), [(1, 2.0**30), (1, -(2.0**40)), (2.0**-700, 0), (2.0**700, 0)])
def test_units_and_origin_do_not_matter(scale, shift):
    points = np.random.default_rng(0).integers(-1000, 1000, (2000, 4)).astype(float)
    near, moved = enclosing_ball(points), enclosing_ball(points * scale + shift)
    assert moved.radius / scale == pytest.approx(near.radius, rel=1e-9, abs=abs(shift) * 1e-15)
    assert moved.support.tolist() == near.support.tolist()
    assert moved.certificate.converged


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        np.float32,
        np.int16,
        pd.DataFrame,
        sparse.csr_array,
        sparse.csc_matrix,
        lambda points: np.repeat(points, 2, axis=0)[::2],
        lambda points: points.astype(">f8"),
        np.ndarray.tolist,
    ],
)
def test_every_form_gives_the_same_ball(form):
    rng = np.random.default_rng(1)
    points = rng.integers(-99, 99, (5000, 12)) * (rng.random((5000, 12)) < 0.4) * 1.0
    points[:, 3] += 20_000
    ball = enclosing_ball(form(points))
    assert_proved(points, ball)
    assert ball.center == pytest.approx(enclosing_ball(points).center, abs=1e-6)


def test_a_memory_map_is_not_copied(tmp_path):
    np.save(tmp_path / "points.npy", np.random.default_rng(0).random((100_000, 50), np.float32))
    points = np.load(tmp_path / "points.npy", mmap_mode="r")
    enclosing_ball(points[:100])
    tracemalloc.start()
    ball = enclosing_ball(points)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < points.nbytes / 4
    assert_proved(points, ball)


def test_blocks_may_be_empty_and_may_forget():
    points = np.random.default_rng(2).normal(size=(3000, 8))

    class Forgetful:
        def run(self, function, *arguments):
            cuts = itertools.pairwise([0, 0, 1, 1700, 1700, 3000])
            blocks = [PointBlock(points[a:b], slice(0, b - a), a) for a, b in cuts]
            return ThreadBlocks(blocks, 2).run(function, *arguments)

    ball = solve_ball(Forgetful(), len(points), 1e-9, Budget(""), 1)
    assert ball.support.tolist() == enclosing_ball(points).support.tolist()


def test_running_out_of_time_still_encloses():
    points = np.random.default_rng(0).random((20_000, 200))
    with pytest.warns(ConvergenceWarning, match="max_time"):
        ball = enclosing_ball(points, max_time=1e-9)
    assert np.linalg.norm(points - ball.center, axis=1).max() <= ball.radius
    assert ball.certificate.lower <= enclosing_ball(points).radius <= ball.radius


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize(("value", "name"), [(np.inf, "infinity"), (-np.inf, "infinity"), (np.nan, "NaN")])
def test_a_bad_value_is_named(form, value, name):
    points = np.ones((5000, 3))
    points[4321, 2] = value
    with pytest.raises(InputError, match=f"Point 4321 holds {name} in coordinate 2"):
        enclosing_ball(form(points))


@pytest.mark.parametrize(
    ("points", "message"),
    [
        (np.empty((0, 3)), "no rows"),
        ([], "no rows"),
        ([1.0, 2.0], "reshape"),
        ([["a", "b"]], "real numbers"),
        ([[1, 2], [3]], "table of numbers"),
        ([[1j]], "real numbers"),
        ([[-1e308], [1e308]], "too far apart"),
    ],
)
def test_bad_points_are_refused(points, message):
    with pytest.raises(InputError, match=message):
        enclosing_ball(points)


@pytest.mark.parametrize("size", [5, 1000, 100_000])
def test_largest_equals_a_stable_sort(size):
    values = np.random.default_rng(size).integers(0, size // 3, size).astype(float)
    assert largest(values, 50).tolist() == sorted(np.argsort(-values, kind="stable")[:50])
