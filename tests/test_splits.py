"""A fingerprint recognises the training data in any copy of its file, and nothing in an independent file."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.signal import lfilter

from popa_tf.readers import ReadRequest, open_channel_file
from popa_tf.splits import TrainingDataFingerprint, pack_fingerprints, unpack_fingerprints

STEP_COUNT, SEEN_COUNT = 500, 400


def generate_gains(link_count, rho=0.0, seed=0):
    """Return Gauss-Markov Rayleigh fading [step, tx, rx], on mean gains that do not depend on `seed`."""
    noise = np.random.default_rng(seed).normal(size=(2, 2 * STEP_COUNT, link_count, link_count))
    fading = (lfilter([np.sqrt(1 - rho**2)], [1, -rho], noise, axis=1) ** 2).sum(axis=0)[STEP_COUNT:]
    mean_db = np.random.default_rng(99).normal(-100, 8, (link_count, link_count)) + 15 * np.eye(link_count)
    return fading * 10 ** (mean_db / 10)


def zero_weak_cross_gains(gains, fraction):
    is_cross = ~np.eye(gains.shape[-1], dtype=bool)
    return np.where(is_cross & (gains < np.quantile(gains[:, is_cross], fraction)), 0, gains)


def round_gains(gains, step_db):
    return 10 ** (np.rint(10 * np.log10(gains) / step_db) * step_db / 10)


def permute_links(gains):
    order = np.roll(np.arange(gains.shape[-1])[::-1], 2)
    return gains[:, order][:, :, order]


EDITS = {
    "scaled": lambda gains: 3 * gains,
    "first link removed": lambda gains: gains[:, 1:, 1:],
    "permuted": permute_links,
    "transposed": lambda gains: gains.swapaxes(1, 2),
    "few zeroed": lambda gains: zero_weak_cross_gains(gains, 0.05),
    "most zeroed": lambda gains: zero_weak_cross_gains(gains, 0.7),
    "rounded to 0.5 dB": lambda gains: round_gains(gains, 0.5),
    "rounded to 1 dB": lambda gains: round_gains(gains, 1),
    "combined": lambda gains: zero_weak_cross_gains(
        round_gains(permute_links(3 * gains[:, 1:, 1:]), 0.5), 0.3
    ),
}


@pytest.fixture
def open_gains(tmp_path):
    def save_and_open(gains, leading_axes="slot"):
        np.save(path := tmp_path / f"{len(list(tmp_path.iterdir()))}.npy", gains)
        return open_channel_file(path, ReadRequest(axes=f"{leading_axes},tx,rx", unit="linear"))

    return save_and_open


def create_corner_fingerprint(gains):
    """Return the fingerprint that popa 0.2.0 saves of a trace: twelve gains from its corner."""
    links = np.array(sorted(np.ndindex(4, 4), key=max)[:12])
    probes = np.rint(1000 * np.log10(gains[None, :SEEN_COUNT, links[:, 0], links[:, 1]])).astype(np.int16)
    arrays = {"content_hash": "", "slots": SEEN_COUNT, "drops": [0, 1], "places": links, "probes": probes}
    (fingerprint,) = unpack_fingerprints({key: np.asarray(value) for key, value in arrays.items()})
    return fingerprint


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize(("link_count", "rho"), [(4, 0.0), (4, 0.99), (16, 0.7)])
def test_edited_trace_matches_on_exactly_the_seen_slots(open_gains, edit, link_count, rho):
    gains = generate_gains(link_count, rho)
    copy = open_gains(EDITS[edit](gains)[50:])
    independent = open_gains(EDITS[edit](generate_gains(link_count, rho, seed=1)))
    current = TrainingDataFingerprint.from_gain_file(open_gains(gains), SEEN_COUNT, range(1))
    for fingerprint in (current, create_corner_fingerprint(gains)):
        assert_array_equal(fingerprint.find_seen_matrices(copy)[:, 0], np.arange(50, STEP_COUNT) < SEEN_COUNT)
        assert not fingerprint.find_seen_matrices(independent).any()


@pytest.mark.parametrize("link_count", [1, 2, 3])
@pytest.mark.parametrize("step_db", [0.01, 0.5, 1])
def test_slow_fading_on_few_links_gives_no_false_match(open_gains, link_count, step_db):
    gains, other = (generate_gains(link_count, 0.995, seed) for seed in (0, 1))
    fingerprint = TrainingDataFingerprint.from_gain_file(open_gains(gains), SEEN_COUNT, range(1))
    assert fingerprint.find_seen_matrices(open_gains(round_gains(gains, step_db)))[:SEEN_COUNT].all()
    assert not fingerprint.find_seen_matrices(open_gains(round_gains(other, step_db))).any()


def test_slots_between_matches_count_as_seen(open_gains):
    gains = generate_gains(4)
    fingerprint = TrainingDataFingerprint.from_gain_file(open_gains(gains), SEEN_COUNT, range(1))
    decimated = gains[::2].copy()
    decimated[20:190] *= np.random.default_rng(0).lognormal(size=(170, 4, 4))
    is_seen = fingerprint.find_seen_matrices(open_gains(decimated))[:, 0]
    assert_array_equal(is_seen, np.arange(0, STEP_COUNT, 2) < SEEN_COUNT)


@pytest.mark.parametrize("is_shuffled", [False, True])
@pytest.mark.parametrize("edit", [edit for edit in EDITS if edit != "combined"])
def test_edited_draws_match_on_exactly_the_seen_draws(open_gains, edit, is_shuffled):
    gains = generate_gains(10)
    order = np.random.default_rng(0).permutation(STEP_COUNT) if is_shuffled else np.arange(STEP_COUNT)
    fingerprint = TrainingDataFingerprint.from_gain_file(open_gains(gains, "draw"), 1, range(SEEN_COUNT))
    copy = open_gains(EDITS[edit](gains)[order], "draw")
    assert_array_equal(fingerprint.find_seen_matrices(copy)[0], order < SEEN_COUNT)
    independent = open_gains(EDITS[edit](generate_gains(10, seed=1)), "draw")
    assert not fingerprint.find_seen_matrices(independent).any()


def test_shuffled_draws_that_cannot_be_checked_count_as_seen(open_gains):
    gains, order = generate_gains(4), np.random.default_rng(0).permutation(STEP_COUNT)
    fingerprint = TrainingDataFingerprint.from_gain_file(open_gains(gains, "draw"), 1, range(SEEN_COUNT))
    is_seen = fingerprint.find_seen_matrices(open_gains(zero_weak_cross_gains(gains, 0.3)[order], "draw"))[0]
    assert is_seen[order < SEEN_COUNT].all() and not is_seen.all()


def test_packed_fingerprints_unpack_in_order(open_gains):
    first = TrainingDataFingerprint.from_gain_file(open_gains(generate_gains(2)), 7, range(1))
    fingerprints = [replace(first, content_hash=str(number)) for number in range(12)]
    unpacked = unpack_fingerprints(dict(sorted(pack_fingerprints(fingerprints).items())))
    assert [fingerprint.region for fingerprint in unpacked] == [(str(n), 7, range(1)) for n in range(12)]
    assert_array_equal(unpacked[11].probes, first.probes)


def test_drops_of_a_trace_that_cannot_be_checked_count_as_seen(open_gains):
    gains = np.stack([generate_gains(4, seed=seed) for seed in range(3)], axis=1)
    fingerprint = TrainingDataFingerprint.from_gain_file(open_gains(gains, "slot,drop"), SEEN_COUNT, range(3))
    gains[:, 2, 1:] = 0
    is_seen = fingerprint.find_seen_matrices(open_gains(gains, "slot,drop"))
    assert_array_equal(is_seen.T, [np.arange(STEP_COUNT) < SEEN_COUNT] * 3)


def test_copy_of_a_trace_without_fading_is_seen_throughout(open_gains):
    gains = generate_gains(3)[:1].repeat(50_000, axis=0)
    fingerprint = TrainingDataFingerprint.from_gain_file(open_gains(gains), 40_000, range(1))
    assert fingerprint.find_seen_matrices(open_gains(2 * gains)).all()
