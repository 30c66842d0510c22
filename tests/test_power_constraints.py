import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import rust_channel as rc

P_MAX_W = np.array([1.0, 2.0])


def create_network(access, **options):
    return rc.Network(3, P_MAX_W, 1.0, stations=2, bands=2, serving=[0, 0, 1], access=access, **options)


def is_feasible(access, power_w, serving):
    """Apply the table of access rules in docs/model.md to power_w[band, user]."""
    if access == "scheduled":
        cells = serving[:, None] == np.arange(2)
        return ((power_w > 0) @ (1 * cells) <= 1).all() and (power_w.sum(axis=0) @ cells <= P_MAX_W).all()
    uses_allowed_bands = access == "simultaneous" or (np.count_nonzero(power_w, axis=0) <= 1).all()
    return uses_allowed_bands and (power_w.sum(axis=0) <= P_MAX_W[serving]).all()


@pytest.mark.parametrize(
    ("access", "expected"),
    [
        ("simultaneous", [[0.25, 0.4, 0.1], [0.75, 0.2, 0.0]]),
        ("scheduled", [[0.25, 0, 0.1], [0.75, 0, 0]]),
        ("one-band", [[0, 0.4, 0.1], [1, 0, 0]]),
    ],
)
def test_projection_matches_manual_calculation(access, expected):
    network, power_w = create_network(access), [[0.5, 0.4, 0.1], [1.5, 0.2, 0.0]]
    assert_allclose(network.keep_to_access(power_w), expected, rtol=1e-6)
    assert_allclose(network.project_powers(power_w), expected, rtol=1e-6)


def test_only_keep_to_access_silences_users_without_data():
    network = create_network("scheduled", files_per_slot=1)
    assert_array_equal(network.keep_to_access(0.5), 0)
    assert_array_equal(network.project_powers(0.5), [[0.5, 0, 0.5]] * 2)


@given(st.sampled_from(["simultaneous", "scheduled", "one-band"]), st.integers(0, 10**6))
def test_projection_and_violation_agree_with_the_documented_rule(access, seed):
    rng, network = np.random.default_rng(seed), create_network(access)
    powers_w = (1.5 * rng.random((8, 2, 3)) * (rng.random((8, 2, 3)) < 0.5)).astype(np.float32)
    servings = rng.integers(2, size=(8, 3))
    projections_w = network.project_powers(powers_w, servings)
    for power_w, serving, projected_w in zip(powers_w, servings, projections_w, strict=True):
        network.serving = serving
        assert is_feasible(access, projected_w.astype(float), serving)
        assert network.find_violation(projected_w) is None
        assert (network.find_violation(power_w) is None) == is_feasible(access, power_w, serving)
        assert np.array_equal(projected_w, power_w) == is_feasible(access, power_w, serving)


@pytest.mark.parametrize(
    ("access", "power_w", "expected"),
    [
        ("simultaneous", [[0, 0, 0], [0, 0, 2.01]], "link 2 has 2.01 W on band 1; powers must be from 0 to"),
        ("simultaneous", [[0, -1, 0], [0, 0, 0]], "link 1 has -1 W on band 0"),
        ("simultaneous", [[np.nan, 0, 0], [0, 0, 0]], "link 0 has NaN W on band 0"),
        ("simultaneous", [[0, 0.75, 0], [0, 0.5, 0]], "link 1 has 1.25 W in total"),
        ("scheduled", [[0, 0, 0], [0.1, 0.1, 0]], "station 0 serves several users on band 1"),
        ("scheduled", [[0.75, 0, 0], [0, 0.5, 0]], "station 0 has 1.25 W in total"),
        ("one-band", [[0, 0, 0.1], [0, 0, 0.1]], "link 2 transmits on several bands"),
    ],
)
def test_violation_in_any_drop_is_described(access, power_w, expected):
    assert create_network(access, drops=2).find_violation([np.zeros((2, 3)), power_w]).startswith(expected)
