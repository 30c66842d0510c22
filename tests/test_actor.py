"""`rc.Actor`: its forward pass, its copies, and the check of its inputs against a network's."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rust_channel as rc


def test_forward_pass_matches_manual_calculation(simd_level):
    weights = [[[[1, -1], [0.5, 0]]], [[0, 0]], [[[2, 9, 3], [7, 9, 5]]], [[-4, 9, 1]]]
    actor = rc.Actor(weights, scaling=[[1, 1], [0, 0], [0, 1]], p_max_w=2.0)
    # The hidden units are 2 and 0, so the logit is 0 and the score is 7.
    assert_array_equal(actor.features([2, 2]), [2 / 2, np.log2(2 * 2)])
    assert (actor.act([2, 2]), actor.score([2, 2])) == (1, 7)


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda actor: pickle.loads(pickle.dumps(actor))])
def test_copy_ignores_later_changes_to_constructor_arguments(clone):
    weights, inputs = [np.zeros((1, 2, 1)), np.zeros((1, 1))], ["weight", "direct_gain"]
    scaling, p_max_w = np.array([[0.5, 0.25], [0, 0], [0, 0]]), np.array([2.0, 4.0])
    actor = rc.Actor(weights, scaling, p_max_w, inputs=inputs)
    weights[1] += 3
    weights.clear()
    inputs.reverse()
    scaling *= 2
    p_max_w *= 5
    cloned = clone(actor)
    assert cloned.inputs == ["weight", "direct_gain"]
    assert_array_equal(cloned.act(np.ones((2, 2))), [1, 2])
    assert_array_equal(cloned.features(np.ones((2, 2))), [[0.5, 0.5], [0.5, 1]])


PAPER_INPUTS = ["power_w", "direct_gain", "interference_w", *(f"interferer_{rank}_w" for rank in range(1, 6))]
WEIGHTED_INPUTS = [*PAPER_INPUTS[:-1], "weight"]
GAINS = np.ones((3, 2, 2))


def create_constant_actor(inputs):
    """Return an actor that sends half of its 1 W. `inputs=None` leaves its eight inputs unnamed."""
    input_count = 8 if inputs is None else len(inputs)
    weights = [np.zeros((1, input_count, 1)), np.zeros((1, 1))]
    return rc.Actor(weights, np.zeros((3, input_count)), 1.0, inputs=inputs)


def test_unnamed_inputs_are_those_of_the_paper():
    assert create_constant_actor(None).inputs == PAPER_INPUTS


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (None, "input 7 is interferer_5_w in the actor, but weight in"),
        (PAPER_INPUTS, "input 7 is interferer_5_w in the actor, but weight in"),
        (WEIGHTED_INPUTS[::-1], "input 0 is weight in the actor, but power_w in"),
        (WEIGHTED_INPUTS[:-1], "input 7 is absent in the actor, but weight in"),
    ],
)
def test_network_rejects_actor_with_other_inputs(inputs, message):
    network = rc.Network(2, 1.0, 1.0, interferers=4, objective="fair")
    with pytest.raises(ValueError, match=message):
        network.decide(create_constant_actor(inputs))
    with pytest.raises(ValueError, match=message):
        network.run(create_constant_actor(inputs), GAINS)
    assert_array_equal(network.run(create_constant_actor(WEIGHTED_INPUTS), GAINS).power_w[1:], 0.5)


def test_soft_update_rejects_target_with_other_inputs():
    actor, target = create_constant_actor(PAPER_INPUTS), create_constant_actor(WEIGHTED_INPUTS)
    with pytest.raises(ValueError, match="input 7 is interferer_5_w in the actor, but weight in target"):
        rc.Network(2, 1.0, 1.0).run(actor, GAINS, target=target, tau=0.1)
