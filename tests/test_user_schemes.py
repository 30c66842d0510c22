"""Users' own schemes: their views, the validation of their powers, and their timing."""

import pickle
import time

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import popa_tf
import rust_channel as rc
from popa_tf import PopaError
from popa_tf.evaluation.compare import compare
from popa_tf.notes import NoteCode

CELLS = {"scenario": "macro", "cells": 2, "users_per_cell": 2, "bands": 2, "p_max_dbm": 30}


@popa_tf.scheme(sees="past")
def half(view):
    return view.p_max_w / 2


def collect_views(sees, config, **sizes):
    views = []
    spy = popa_tf.scheme(sees, "spy")(lambda view: views.append(view) or 0.5)
    compare(schemes=[spy], config=config, timing=False, **sizes)
    return views


def test_view_contains_only_the_declared_csi(save_paper_file):
    gains = oracles.generate_paper_gains(6, 4)
    for sees, delay_slots, slot in (("current", 1, 2), ("past", 1, 3), ("past", 2, 4), ("past", 0, 2)):
        view = collect_views(sees, save_paper_file(gains) | {"delay_slots": delay_slots})[2]
        assert view.slot == slot
        assert_array_equal(view.gains[0], gains[2])
        assert view.gains.base is None
    view = collect_views("local", save_paper_file(gains) | {"held_out": False})[2]
    assert_allclose(view.state[0], oracles.compute_state(gains[2], np.full(4, 0.5), 5), rtol=1e-5)
    assert not hasattr(view, "gains")


def test_local_state_ends_with_the_weight_under_fair():
    view = collect_views("local", {"cells": 3, "objective": "fair"}, drops=2, slots=1)[-1]
    assert view.state.shape == (2, 3, 9)
    assert_allclose(view.state[..., -1], view.weights)


def test_view_shapes_of_square_and_cellular_networks():
    square = collect_views("current", CELLS | {"bands": 1}, drops=3, slots=1)[0]
    full = collect_views("current", CELLS, drops=3, slots=1)[0]
    assert (full.gains.shape, full.p_max_w.shape, square.p_max_w.shape) == ((3, 2, 2, 4), (2,), (4,))
    assert_array_equal(full.serving, [[0, 0, 1, 1]] * 3)
    assert_array_equal(square.gains[0], full.gains[0, 0, [0, 0, 1, 1]])


def test_measurement_errors_apply_only_to_causal_schemes():
    config = {"cells": 4, "delay_slots": 0, "measurement_error_db": 3}
    true, measured = (
        np.array([view.gains for view in collect_views(sees, config, drops=2, slots=50)])
        for sees in ("current", "past")
    )
    assert np.std(10 * np.log10(measured / true)) == pytest.approx(3, rel=0.06)


@pytest.mark.parametrize(
    ("sees", "built_in", "config"),
    [
        ("current", "fp", {}),
        ("past", "fp-delayed", {}),
        ("past", "fp-delayed", {"delay_slots": 3, "measurement_error_db": 2, "report_step_db": 1}),
    ],
)
def test_fp_as_user_scheme_matches_built_in(sees, built_in, config):
    user_scheme = popa_tf.scheme(sees, "mine")(lambda view: rc.fp(view.gains, view.p_max_w, view.noise_w))
    result = popa_tf.compare(schemes=[user_scheme, built_in], config=config, drops=3, slots=5)
    assert result.difference("mine", built_in) == pytest.approx((0, 0), abs=1e-4)


def test_causal_scheme_runs_on_draws_without_delay(save_paper_file):
    gains = oracles.generate_paper_gains(9, 4)
    config = save_paper_file(gains, "draw,tx,rx")
    assert "half" not in popa_tf.compare(schemes=[half, "max"], config=config).schemes
    row = popa_tf.compare(schemes=[half], config=config | {"delay_slots": 0}).schemes["half"]
    assert row["mean_se"] == pytest.approx(
        oracles.compute_se(gains, np.full(4, 0.5), oracles.NOISE_W).mean(), rel=1e-5
    )


@pytest.mark.parametrize(
    ("function", "config", "message"),
    [
        (lambda view: 1.01 * view.p_max_w, {}, "mine violated a constraint in slot 1: link 0 has 1.01 W"),
        (lambda view: -view.p_max_w, {}, "mine violated .* -1 W"),
        (lambda view: np.nan, {}, "mine violated .* NaN W"),
        (lambda view: np.ones(3), {}, r"mine must return .*\[drop, link\]"),
        (lambda view: None, {}, "mine must return"),
        (lambda view: view.gains, {}, "mine failed in slot 1: .*no 'gains'"),
        (lambda view: np.ones(3), CELLS, r"mine must return .*\[drop, band, user\]"),
        (lambda view: 0.6, CELLS, "link 0 has 1.2 W in total.* p_max, 1 W"),
        (lambda view: 0.1, CELLS | {"access": "one-band"}, "link 0 .* several bands.* one band per link"),
        (lambda view: 0.1, CELLS | {"access": "scheduled"}, "station 0 serves several .* one user per band"),
        (lambda view: 0.6 * np.eye(2, 4), CELLS | {"access": "scheduled"}, "station 0 has 1.2 W in total"),
    ],
)
def test_invalid_powers_error_names_scheme_and_constraint(function, config, message):
    with pytest.raises(PopaError, match=message):
        popa_tf.compare(schemes=[popa_tf.scheme("local", "mine")(function)], config=config, drops=3, slots=2)


def test_undeclared_and_duplicate_schemes_are_rejected():
    with pytest.raises(PopaError, match="must declare what it may see"):
        popa_tf.compare(schemes=[lambda view: 1.0])
    with pytest.raises(PopaError, match="two schemes are named half"):
        popa_tf.compare(schemes=[half, popa_tf.scheme("local", "half")(lambda view: 1.0)])


def test_user_scheme_shadows_built_in_of_same_name():
    user_scheme = popa_tf.scheme("local", "fp")(lambda view: 1.0)
    shadowed, reference = (
        popa_tf.compare(schemes=names, drops=3, slots=4) for names in (["fp", user_scheme], ["max"])
    )
    assert list(shadowed.schemes) == ["fp"]
    assert shadowed.schemes["fp"]["pct_fp"] == pytest.approx(reference.schemes["max"]["pct_fp"])
    assert "fp is yours" in " ".join(shadowed.notes)
    assert [(note.code, note.scheme_name) for note in shadowed.diagnostics] == [
        (NoteCode.SCHEME_SHADOWED, "fp")
    ]


def test_decision_time_excludes_first_call_and_keeps_memory(monkeypatch):
    clock_s = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: clock_s[0])

    @popa_tf.scheme(sees="past")
    def remembering(view):
        clock_s[0] += 0.002 if view.memory else 0.022
        view.memory["is_set_up"] = True
        return 1.0

    row = popa_tf.compare(schemes=[remembering], drops=2, slots=2).schemes["remembering"]
    assert row["decision_us"] == pytest.approx(2000)


def test_decorated_scheme_is_picklable():
    for _ in range(2):
        assert pickle.loads(pickle.dumps(half)) == half
