"""The loop that scores several schemes on identical episodes."""

from collections.abc import Callable, Sequence

import numpy as np

import rust_channel as rc
from popa_tf.network import Purpose
from popa_tf.schemes.batch_means import SEGMENT_COUNT
from popa_tf.schemes.scheme import Chunk, Scheme, ScoringBatch
from popa_tf.schemes.score import Score, ScoreAccumulator
from popa_tf.sources.network_setup import NetworkSetup
from popa_tf.sources.source import Episodes

type ProgressCallback = Callable[[float], None]
"""Called with the fraction of the work that is complete."""


def score_schemes(
    schemes: Sequence[Scheme],
    setup: NetworkSetup,
    episodes: Episodes,
    seed: int = 0,
    purpose: Purpose = "test",
    progress: ProgressCallback = lambda fraction: None,
) -> list[Score]:
    """Simulate each scheme on the same gains, and return its score.

    Memory holds one chunk of gains and a few sums per user, whatever the number of slots. `seed` and
    `purpose` select the arrivals and measurement errors, which are also the same for all schemes.
    """
    network = setup.network
    row_count = len(schemes) * max(episodes.drop_count, SEGMENT_COUNT) * (2 if network.traffic else 1)
    bytes_per_user = 12.0 if episodes.slot_count == 1 else 24.0
    rc.check_available_memory(row_count * network.user_count * bytes_per_user, "the scores of these drops")
    accumulators = [ScoreAccumulator(network, episodes) for _ in schemes]
    plans_w: dict[str, np.ndarray] = {}
    handover_count, total_slot_count = 0, episodes.warmup_slot_count + episodes.slot_count
    for drops in episodes.iter_drop_batches():
        batch = ScoringBatch(setup, drops, seed, purpose, episodes.open_stream(drops), plans_w)
        runners = [scheme.create_runner(batch) for scheme in schemes]
        previous_serving = None
        for slots, channel in episodes.iter_chunks(batch.stream, drops):
            chunk = Chunk(slots, channel.gains, channel.serving, slots.start >= episodes.warmup_slot_count)
            for index, (run_chunk, accumulator) in enumerate(zip(runners, accumulators, strict=True)):
                if (result := run_chunk(chunk)) is not None:
                    accumulator.add_chunk(drops, chunk, result)
                batch_fraction = (slots.start + len(slots) * (index + 1) / len(schemes)) / total_slot_count
                progress((drops.start + len(drops) * batch_fraction) / episodes.drop_count)
            if network.fixed_serving is None:
                handover_count += _count_handovers(previous_serving, chunk.serving) if chunk.is_scored else 0
                previous_serving = chunk.serving[-1].copy()
    # Paired differences need the same samples for all schemes, so the most autocorrelated one decides.
    sample_count = min(accumulator.count_independent_samples() for accumulator in accumulators)
    return [
        accumulator.compute_score(sample_count, handover_count, plans_w.get(scheme.name))
        for scheme, accumulator in zip(schemes, accumulators, strict=True)
    ]


def _count_handovers(previous_serving: np.ndarray | None, serving: np.ndarray) -> int:
    """Count the entries of `serving` [slot, drop, user] that differ from the preceding slot's."""
    first_slot_count = 0 if previous_serving is None else np.count_nonzero(previous_serving != serving[0])
    return int(first_slot_count + np.count_nonzero(serving[1:] != serving[:-1]))
