import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

import hedgerow
from hedgerow import InputError, plots

HOSTILE = r"$\bad{x$ <b>"  # Matplotlib raises an error if it reads this as a formula.
rng = np.random.default_rng(0)
X = pd.DataFrame({HOSTILE: rng.normal(size=400), "size": rng.normal(size=400), "town": [HOSTILE, "b"] * 200})
quantity = X[HOSTILE] + (X.town == "b") + 0.3 * rng.normal(size=400)
y = np.where(quantity > 0.5, HOSTILE, "no")


@pytest.fixture
def ax():
    return Figure().subplots()


def texts(ax):
    ax.figure.savefig(io.BytesIO(), format="png", dpi=30)
    return " ".join(text.get_text() for text in ax.figure.findobj(Text))


@pytest.fixture(scope="module")
def model():
    return hedgerow.AdaBoostClassifier(n_estimators=20, max_depth=2).fit(X, y)


def test_the_learning_curve_is_the_staged_error_and_lies_under_its_bound(model, ax):
    errors, *_, bound = plots.learning_curve(model, X, y, ax=ax).lines
    assert errors.get_ydata() == pytest.approx(1 - np.array(list(model.staged_score(X, y))))
    assert (errors.get_ydata() <= bound.get_ydata()).all()


def test_importances_are_the_models(model, ax):
    widths = [bar.get_width() for bar in plots.importances(model, ax=ax).patches]
    assert widths == pytest.approx([value for value in sorted(model.feature_importances_)[::-1] if value])


@pytest.mark.parametrize(
    "draw",
    [
        lambda model, ax: plots.confusion(model, X, y, ax=ax),
        lambda model, ax: plots.calibration(model, X, np.where(quantity > 0.5, HOSTILE, "no"), ax=ax),
        lambda model, ax: plots.importances(model, X, ax=ax),
        lambda model, ax: plots.shape(model, HOSTILE, X, ax=ax),
        lambda model, ax: plots.shape(model, "town", X, ax=ax),
        lambda model, ax: plots.contributions(model, X[:1], ax=ax),
        lambda _, ax: plots.boundary(hedgerow.SVDD().fit(X), X, ax=ax),
        lambda _, ax: plots.strategies(hedgerow.solve_game(pd.DataFrame(np.eye(2), [HOSTILE, "b"])), ax=ax),
        lambda _, ax: plots.expert_weights(hedgerow.combine_forecasts(X.iloc[:, :2], quantity), ax=ax),
    ],
)
def test_users_text_stays_text(model, draw, ax):
    assert draw(model, ax) is ax
    assert "bad{x" in texts(ax) or ax.get_title("left").startswith("Calibration")


def test_the_other_pictures_hold_their_results(model):
    pairs = rng.integers(40, size=(1200, 2))
    completer = hedgerow.MatrixCompleter().fit(pairs, np.sin(pairs[:, 0]) * np.cos(pairs[:, 1]))
    game = hedgerow.solve_game(rng.random((60, 60)), method="pdhg", tol=1e-3)
    regressor, detector = hedgerow.AdaBoostRegressor(n_estimators=12).fit(X, quantity), hedgerow.SVDD().fit(X)
    drawn = [
        (plots.penalty_path, (completer,), completer.path_.rmse.min()),
        (plots.spectrum, (completer,), completer.singular_values_[0]),
        (plots.gap, (game,), game.gap_history[-1, 1]),
        (plots.margins, (model, X, y), model.margins(X, y).min()),
        (plots.predictions, (regressor, X, quantity), quantity.max()),
        (plots.novelty_scores, (detector, X), detector.offset_),
    ]
    for draw, arguments, value in drawn:
        ax = draw(*arguments, ax=Figure().subplots())
        assert texts(ax).strip()
        assert any(low <= value <= high for low, high in (sorted(ax.get_xlim()), sorted(ax.get_ylim())))


def test_a_wrong_column_is_named(model, ax):
    with pytest.raises(InputError, match="weight"):
        plots.shape(model, "weight", X, ax=ax)
