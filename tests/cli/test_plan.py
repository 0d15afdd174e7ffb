import pytest

OPTIONS = ("--epsilon", 0.1, "--delta", 0.05, "--vc-dim", 3)


def test_the_plan_prints_for_people_and_as_json(run):
    result = run("plan", *OPTIONS, "--gamma", 0.1, "--json").json
    assert (result["rounds"], result["weak_delta"]) == (150, pytest.approx(1 / 6000))
    assert f"{result['samples']:,} training rows" in run("plan", *OPTIONS, "--gamma", 0.1).out


def test_an_edge_out_of_range_exits_2(run):
    outcome = run("plan", *OPTIONS, "--gamma", 0.7)
    assert (outcome.status, "gamma is at most 0.5" in outcome.err) == (2, True)
