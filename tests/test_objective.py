"""Utilities against hand calculations, and against the column that ranks a comparison."""

import numpy as np
import pytest

import popa_tf
from popa_tf.network import RateModel, UserResults
from popa_tf.network.objective import create_objective

TRAFFIC = {"load_mbps": 8, "bandwidth_hz": 1e7}


@pytest.mark.parametrize(
    ("keys", "activity", "expected"),
    [
        ({}, None, 1.5),
        ({"objective": "fair"}, None, np.log(4 * 0.5 * 0.001) / 3),
        ({"objective": "min-rate", "min_rate": 1}, None, 1.5 - 10 * (0.5 + 1) / 3),
        (TRAFFIC, np.array([0.5, 0.25, 0]), np.log((8 + 2) / 2)),
        (TRAFFIC | {"objective": "fair"}, np.array([0.5, 0.25, 0]), np.log((8 + 2) / 2)),
    ],
)
def test_utility_matches_hand_calculation(keys, activity, expected):
    objective = create_objective(popa_tf.Config(**keys))
    assert objective.compute_utility(UserResults(np.array([4, 0.5, 0]), activity)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("keys", "convert_to_column"),
    [
        ({}, float),
        ({"objective": "min-rate"}, float),
        ({"objective": "fair"}, np.exp),
        (TRAFFIC | {"objective": "fair"}, lambda utility: 10 * np.exp(utility)),
    ],
)
def test_ranked_column_is_a_monotonic_function_of_the_utility(keys, convert_to_column):
    config = {"scenario": "macro", "cells": 3} | keys
    result = popa_tf.compare(schemes=["max", "round-robin", "fp"], config=config, drops=3, slots=50)
    objective = result.setting.network.objective
    values = [result.schemes[name][result.ranked_by] for name in result.ranking]
    scores = [result.scores[name] for name in result.ranking]
    utilities = [objective.compute_utility(score.user_results, with_penalty=False) for score in scores]
    assert values == pytest.approx([convert_to_column(utility) for utility in utilities])
    assert values == sorted(values, reverse=True)


def test_log_slope_is_the_derivative_of_the_capped_rate():
    model, sinr = RateModel(sinr_cap_db=10), np.array([0.1, 3, 100])
    rate = model.compute_expected_rate(sinr)
    assert rate == pytest.approx(np.log2([1.1, 4, 11]))
    finite_difference = np.log(2) * (model.compute_expected_rate(sinr * np.exp(1e-6)) - rate) / 1e-6
    assert model.compute_log_slope(sinr) == pytest.approx(finite_difference, rel=1e-4)
