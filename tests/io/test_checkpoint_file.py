import numpy as np
import pytest
from sklearn.datasets import make_classification

import hedgerow
from hedgerow import InputError
from hedgerow.completion.descent import Descent
from hedgerow.trees.growing import Grower

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def count_calls(monkeypatch, owner, name, stop_at=None):
    calls, original = [], getattr(owner, name)

    def counted(*arguments):
        calls.append(1)
        if len(calls) == stop_at:
            raise KeyboardInterrupt
        return original(*arguments)

    monkeypatch.setattr(owner, name, counted)
    return calls


def resume(monkeypatch, path, fit, owner, name, share):
    """Return a whole fit, one that was interrupted and resumed, and the share of the work done again."""
    with monkeypatch.context() as patch:
        whole_calls = count_calls(patch, owner, name)
        whole = fit()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt), hedgerow.checkpoint(path):
        count_calls(patch, owner, name, int(share * len(whole_calls)))
        fit()
    later_calls = count_calls(monkeypatch, owner, name)
    with hedgerow.checkpoint(path):
        return whole, fit(), len(later_calls) / len(whole_calls)


@pytest.mark.parametrize("kind", [hedgerow.AdaBoostClassifier, hedgerow.AdaBoostRegressor])
def test_boosting_resumes_to_the_same_model(kind, monkeypatch, tmp_path):
    X, y = make_classification(6000, random_state=0)
    whole, resumed, work = resume(monkeypatch, tmp_path / "p", lambda: kind().fit(X, y), Grower, "grow", 0.7)
    np.testing.assert_array_equal(resumed.vote_.scores(X, 1), whole.vote_.scores(X, 1))
    assert work < 0.4


@pytest.mark.parametrize("share", [0.5, 0.97])
def test_completion_resumes_in_the_search_or_after_it(share, monkeypatch, tmp_path):
    rng = np.random.default_rng(0)
    pairs, truth = rng.integers(100, size=(5000, 2)), rng.normal(size=(100, 3)) @ rng.normal(size=(3, 100))
    values = truth[tuple(pairs.T)] + rng.normal(size=5000)
    whole, resumed, work = resume(
        monkeypatch,
        tmp_path / "p",
        lambda: hedgerow.MatrixCompleter().fit(pairs, values),
        Descent,
        "sweep",
        share,
    )
    assert resumed.penalty_ == pytest.approx(whole.penalty_, rel=0.02)
    assert resumed.path_.penalties == pytest.approx(whole.path_.penalties)
    assert work < 1.25 - share


def test_a_file_of_another_kind_is_refused_and_kept(tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(InputError, match="not a checkpoint"), hedgerow.checkpoint(tmp_path / "notes"):
        pass
    assert (tmp_path / "notes").read_text() == "mine"
