"""Checks that produce the notes of a comparison: what a reader must know to trust its numbers."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from popa_tf.config import GEOMETRY_KEYS, NETWORK_KEYS
from popa_tf.errors import Argument, Message, MessageLike
from popa_tf.network import Network, Traffic
from popa_tf.notes import Note, NoteCode
from popa_tf.runs.run import Run
from popa_tf.schemes.open_loop import uses_time_sharing
from popa_tf.schemes.policy_scheme import PolicyScheme
from popa_tf.schemes.scheme import Scheme
from popa_tf.schemes.score import Score, TrafficTotals
from popa_tf.sources.network_setup import NetworkSetup
from popa_tf.sources.simulated.placement import lacks_wraparound
from popa_tf.sources.source import Episodes, GainBatch

MIN_PLAUSIBLE_SNR_DB, MAX_PLAUSIBLE_SNR_DB = -20, 160
MIN_CARRIED_FRACTION = 0.95
MIN_FILES_PER_USER = 10
"""With this many, the mean throughput is within a few percent of a long run's."""
SMALL_CELL_KEYS = [key for key in NETWORK_KEYS if key.startswith("small_")]
FILE_GEOMETRY_KEYS = {"scenario", "cells", "users_per_cell", "association", "deployment_seed"}
SIMULATION_ONLY_KEYS = set(GEOMETRY_KEYS) - FILE_GEOMETRY_KEYS


def _create_note(code: NoteCode, text: MessageLike, scheme_name: str | None = None) -> Note:
    return Note(code, scheme_name, Message(text))


def check_config(setup: NetworkSetup, overridden_keys: Collection[str]) -> Iterator[Note]:
    """Report overridden keys that this network never reads, and sectors without wraparound."""
    config, is_recorded = setup.config, setup.source.drops is None
    is_mobile = config.speed_kmh is not None
    rules = (
        (config.channels, f"the gains come from {Path(config.channels or '').name}", SIMULATION_ONLY_KEYS),
        (config.channels and is_recorded, "these gains are faded already", ("fading", "doppler_hz")),
        (not config.channels and is_mobile, "speed_kmh sets the Doppler", ("doppler_hz",)),
        (not is_recorded and config.fading == "none", "there is no fading", ("doppler_hz",)),
        (not is_mobile, "users stand, without speed_kmh", ("handover_db", "handover_s", "decorrelation_m")),
        (config.load_mbps is None, "buffers are always full, without load_mbps", ("file_mb",)),
        (config.objective != "min-rate", "the objective is not min-rate", ("min_rate",)),
        (config.scenario != "hetnet", "the scenario is not hetnet", SMALL_CELL_KEYS),
    )
    for key in overridden_keys:
        if reasons := [reason for applies, reason, unused_keys in rules if applies and key in unused_keys]:
            yield _create_note(NoteCode.UNUSED_KEY, f"{key} changes nothing here, as {reasons[0]}.")
    if lacks_wraparound(config):
        text = f"{config.cells} sectors have no wraparound, so users at the edge meet less interference."
        yield _create_note(NoteCode.NO_WRAPAROUND, f"{text} 3, 21, 57 and 111 have it.")


def check_policies(
    schemes: Iterable[Scheme], runs: Mapping[str, Run], network: Network, sample: GainBatch
) -> Iterator[Note]:
    """Report policies that are scored far from their training conditions, and unfinished runs."""
    for scheme in schemes:
        if not isinstance(scheme, PolicyScheme):
            continue
        name = scheme.name
        if mismatches := scheme.policy.find_mismatches(network, sample):
            text = f"{name} is far outside its training conditions: {'; '.join(mismatches)}."
            yield _create_note(NoteCode.OUTSIDE_TRAINING, text, name)
        if (run := runs.get(name)) and (update_count := len(run.metrics["update"])) < run.config.updates:
            text = f"{name} is unfinished: it stopped after update {update_count} of {run.config.updates}."
            yield _create_note(NoteCode.UNFINISHED_RUN, text, name)


def check_snr(setup: NetworkSetup, sample: GainBatch) -> Iterator[Note]:
    """Report an implausible median SNR on a file's gains, which usually means a wrong unit."""
    if setup.config.channels is None:
        return
    direct_gains = np.take_along_axis(sample.gains, sample.serving[:, :, None, None], axis=3)[:, :, :, 0]
    signal_w = float(np.median(direct_gains * setup.network.p_max_w[sample.serving][:, :, None]))
    snr_db = 10 * math.log10(max(signal_w, 1e-40) / setup.network.noise_w)
    if not MIN_PLAUSIBLE_SNR_DB < snr_db < MAX_PLAUSIBLE_SNR_DB:
        advice = t"Check {Argument('unit')}, p_max_dbm and noise_dbm."
        yield _create_note(
            NoteCode.IMPLAUSIBLE_SNR, t"The median SNR at full power is {snr_db:.0f} dB. {advice}"
        )


def check_scores(scores: Mapping[str, Score], network: Network, episodes: Episodes) -> Iterator[Note]:
    """Report biased scores, overload, and missing or limited intervals."""
    if network.rate_model.sinr_cap_db is not None and {"fp", "fp-delayed", "wmmse"} & set(scores):
        text = "Scores count SINR up to the cap. FP ignores the cap, as in the literature."
        yield _create_note(NoteCode.SINR_CAP_IGNORED, text)
    slots_per_user = episodes.slot_count * (episodes.drop_count if episodes.has_fixed_deployment else 1)
    is_round_incomplete = slots_per_user * network.band_count < network.user_count
    if network.traffic is not None:
        yield from _check_load(scores, network.traffic)
        # Throughput is a ratio of bits to time, which is biased upwards when there are few files.
        if (count := network.traffic.files_per_slot * slots_per_user) < MIN_FILES_PER_USER:
            yield _create_note(
                NoteCode.FEW_FILES,
                t"A user gets {count:.1f} files on average, so throughputs are nearly those of single files. "
                t"In a long run the mean is up to a fifth lower: quote it with its {Argument('slots')}.",
            )
    elif "round-robin" in scores and is_round_incomplete and not uses_time_sharing(network):
        text = "There are fewer slots than links, so round-robin gives some links no turn."
        yield _create_note(NoteCode.INCOMPLETE_ROUND, text)
    if len(next(iter(scores.values())).sample_se) < 2:
        reason = ": the slots are too few, or the rates drift too slowly" if episodes.is_consecutive else ""
        text = f"There are too few independent samples for an interval{reason}."
        yield _create_note(NoteCode.NO_INTERVAL, text)
    elif episodes.drop_count == 1:
        text = "Intervals cover this one drop's changes in time, not other drops."
        yield _create_note(NoteCode.SINGLE_DROP, text)


def _check_load(scores: Mapping[str, Score], traffic: Traffic) -> Iterator[Note]:
    by_name = {name: score.traffic_totals for name, score in scores.items() if score.traffic_totals}
    if not any(totals.served or totals.final_backlog for totals in by_name.values()):
        text = "No file arrived in the scored slots. Score more slots, or raise load_mbps."
        yield _create_note(NoteCode.FEW_FILES, text)
    if overloaded := [name for name, totals in by_name.items() if _is_overloaded(totals, traffic)]:
        listing = ", ".join(f"{name} ({by_name[name].carried_fraction:.0%})" for name in overloaded)
        yield _create_note(
            NoteCode.OVERLOAD,
            f"The load is more than these schemes can carry: {listing}. Each served only that share of what "
            "arrived, so its queues keep growing and its throughput depends on the number of slots.",
        )


def _is_overloaded(totals: TrafficTotals, traffic: Traffic) -> bool:
    """A stationary backlog also fluctuates, by about the square root of the number of files in it."""
    fluctuation = math.sqrt((totals.initial_backlog + totals.final_backlog) * traffic.file_size)
    growth = totals.final_backlog - totals.initial_backlog
    return totals.carried_fraction < MIN_CARRIED_FRACTION and growth > 2 * fluctuation
