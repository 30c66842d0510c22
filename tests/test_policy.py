import copy
import json
import warnings

import numpy as np
import pytest
from conftest import SAVED_RUNS_DIRECTORY
from numpy.testing import assert_allclose, assert_array_equal
from oracles import compute_se, generate_paper_gains

import popa_tf
from popa_tf import PopaError

GAINS = generate_paper_gains(6, 4)
RAGGED = [[0], [0, 1]]


@pytest.fixture
def policy():
    return popa_tf.load_policy("pretrained")


@pytest.mark.parametrize("name", ["shared", "cooperative"])
def test_saving_preserves_the_keys_and_values_of_format_2(tmp_path, name):
    path = SAVED_RUNS_DIRECTORY / "format2" / name / "policy.npz"
    popa_tf.load_policy(path).save(tmp_path / "policy.npz")
    expected, actual = dict(np.load(path)), dict(np.load(tmp_path / "policy.npz"))
    expected_details, actual_details = (
        json.loads(str(arrays.pop("details"))) for arrays in (expected, actual)
    )
    assert actual_details == expected_details | {"popa_version": actual_details["popa_version"]}
    np.testing.assert_equal(actual, expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda policy: policy.session(serving=None), "pass links="),
        (lambda policy: policy.session(serving=3), "pass links="),
        (lambda policy: policy.session(serving=RAGGED), "serving must be a rectangular array"),
        (lambda policy: policy.session(serving=[0, 0, 1]), "stations"),
        (lambda policy: policy.session("4"), "links must be"),
        (lambda policy: policy.session(4, objective="min-rate"), "min_rate"),
        (lambda policy: policy.session(4, objectiv="fair"), "objectiv"),
        (lambda policy: policy.session(4, delay_slots=None), "delay_slots"),
        (lambda policy: policy.session(4, p_max_w=-1), "p_max_w must be"),
        (lambda policy: policy.session(4, inputs=policy.inputs[::-1]).decide(), "input"),
        (lambda policy: policy.session(4).decide(serving=[9]), "serving must be"),
        (lambda policy: policy.session(4, delay_slots=0).decide("gains"), "gains must be"),
        (lambda policy: policy.session(4).observe(GAINS), "gains must have shape"),
        (lambda policy: policy.session(4).observe(GAINS[0], "power"), "power_w must be"),
        (lambda policy: policy.run(RAGGED), "gains must be a rectangular array"),
        (lambda policy: policy.run(-GAINS), "gains must be finite"),
        (lambda policy: policy.run(GAINS, links=3), "gains must have shape"),
        (lambda policy: policy.run(GAINS, objective="min-rate"), "min_rate"),
        (lambda policy: policy.run(GAINS[:, None], serving=[0, 1, 2, 3], bands=2), "gains must have shape"),
        (lambda policy: policy.act(np.ones(3)), "state must be"),
        (lambda policy: policy.act(np.ones(len(policy.inputs)), "first"), "link"),
        (lambda policy: policy.score(None), "state must be"),
    ],
)
def test_invalid_argument_raises_popa_error(policy, call, message):
    with pytest.raises(PopaError, match=message):
        call(policy)


def test_serving_none_is_the_default(policy):
    session = policy.session(4, serving=None)
    for gains, expected_w in zip(GAINS, policy.run(GAINS), strict=True):
        assert_array_equal(session.decide(), expected_w)
        session.observe(gains)


@pytest.mark.parametrize("disturbance", ["state", "decide_twice", "copy"])
def test_zero_delay_session_measures_each_slot_exactly_once(policy, disturbance):
    session = policy.session(4, delay_slots=0)
    for gains, expected_w in zip(GAINS, policy.run(GAINS, delay_slots=0), strict=True):
        if disturbance == "state":
            assert session.state.shape == (4, len(policy.inputs))
            with pytest.raises(PopaError, match=r"decide\(gains\)"):
                session.decide()
        elif disturbance == "decide_twice":
            session.decide(GAINS[0])
            assert_array_equal(session.decide(gains), expected_w)
        else:
            session.decide(gains)
            session = copy.deepcopy(session)
            assert_array_equal(session.decide(), expected_w)
        assert_allclose(session.observe(gains), compute_se(gains, expected_w, policy.noise_w), atol=1e-4)


def test_session_ignores_later_changes_to_the_callers_arrays(policy):
    p_max_w, noise_w = np.ones(4), np.full(4, policy.noise_w)
    session = policy.session(4, p_max_w, noise_w)
    p_max_w[:], noise_w[:] = 1e-9, 1.0
    with warnings.catch_warnings(action="error"):
        for gains, expected_w in zip(GAINS, policy.run(GAINS), strict=True):
            session = copy.deepcopy(session)
            assert_array_equal(session.decide(), expected_w)
            session.observe(gains)
