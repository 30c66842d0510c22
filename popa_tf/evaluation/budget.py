"""The default size of a comparison: its slots, its drops, and which optional schemes fit the budget.

Cost is estimated from the size of the network and each scheme's `CostClass`, and is never measured, so one
command gives the same numbers on every machine. One unit of cost is about a nanosecond of one core.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from popa_tf.errors import Argument, Message
from popa_tf.evaluation.selection import SchemeSelection
from popa_tf.evaluation.warmup import estimate_warmup
from popa_tf.network import Network
from popa_tf.notes import Note, NoteCode
from popa_tf.runs.held_out import TestSet
from popa_tf.schemes.baselines import BASELINES
from popa_tf.schemes.fixed_plans import REFIT_PERIOD_SLOTS, count_sample_slots, needs_refitting
from popa_tf.schemes.open_loop import MAX_ROUND_SLOTS
from popa_tf.schemes.scheme import CostClass, Scheme
from popa_tf.sources.network_setup import NetworkSetup
from popa_tf.sources.source import Episodes

COST_PER_SECOND = 1e9
TARGET_COST = 3e9
"""With optional schemes, drops are reduced to meet this, but to no less than a fifth of the default."""
MAX_OPTIONAL_COST = 24e9
"""What the optional schemes may add on the minimum number of drops."""
MAX_OPTIONAL_COST_ON_ALL_DROPS = 8e9
"""What they may add if the user or a file fixes the number of drops."""
MAX_COST = 40e9
"""Above this, drops are reduced to as few as two, and then slots."""

MIN_DROPS, MIN_SLOTS, SHORT_SLOT_COUNT = 4, 8, 64
TARGET_FILES_PER_DROP, MIN_FILES_PER_USER, MAX_FILES_PER_USER, MAX_TRAFFIC_SLOTS = 600, 1, 3, 4000


@dataclass(frozen=True)
class SlotCost:
    """The cost of one slot of one drop: links × (per_link + per_gain × transmitters)."""

    per_link: float
    per_gain: float
    is_optimiser: bool = False
    """An optimiser skips users that have no data, and skips the warm-up if there is no feedback."""


SLOT_COSTS = {
    CostClass.OPEN_LOOP: SlotCost(20, 0.4),
    CostClass.SCHEDULER: SlotCost(30, 1),
    CostClass.FITTED_PER_DROP: SlotCost(30, 1),
    CostClass.LOCAL_POLICY: SlotCost(150, 3),
    CostClass.COOPERATIVE_POLICY: SlotCost(1400, 3),
    CostClass.USER_FUNCTION: SlotCost(0, 10),  # The true cost is unknown: this is a few NumPy passes.
    CostClass.LINK_SCHEDULER: SlotCost(200, 3, is_optimiser=True),
    CostClass.FP: SlotCost(150, 11, is_optimiser=True),
    CostClass.MULTISTART: SlotCost(9000, 660, is_optimiser=True),
    CostClass.SEARCH: SlotCost(15_000, 60, is_optimiser=True),
}
FP_CELLULAR_FACTOR = 3.7
"""Multiplies FP's `per_link` where bands or scheduling rule out the square kernel."""
SEARCH_USER_EXPONENT = 0.4
"""`search` visits stations, so its cost is sublinear in the number of users per station."""
PLAN_FIT_PASS_COUNT = 32
"""Fitting a plan costs as much as scheduling its sample of slots this many times."""
FADING_COST_PER_GAIN = {"gauss-markov": 3, "clarke": 18, "none": 1}
MOBILITY_COST_PER_GAIN = 15


@dataclass(frozen=True)
class RequestedSizes:
    """The size arguments of `compare`. The budget sets those that are None."""

    drops: int | None = None
    slots: int | None = None
    seed: int = 0


@dataclass(frozen=True)
class Workload:
    """The episodes and schemes that a comparison scores."""

    episodes: Episodes
    schemes: list[Scheme]
    notes: list[Note]
    cost: float


@dataclass(frozen=True)
class CostModel:
    """Estimates the cost of one drop."""

    setup: NetworkSetup
    warmup_slot_count: int
    user_activity: float

    def estimate_scheme_cost(self, schemes: Sequence[Scheme], slot_count: int) -> float:
        return sum(self._estimate_class_cost(scheme.cost_class, slot_count) for scheme in schemes)

    def estimate_total_cost(self, schemes: Sequence[Scheme], slot_count: int) -> float:
        """Include the channel simulation, and FP, which is always scored."""
        config, gain_count = self.setup.config, math.prod(self.setup.network.gain_shape)
        fading_cost = FADING_COST_PER_GAIN[config.fading]
        mobility_cost = 0 if config.speed_kmh is None else MOBILITY_COST_PER_GAIN
        scored = schemes if BASELINES["fp"] in schemes else [*schemes, BASELINES["fp"]]
        channel_cost = (self.warmup_slot_count + slot_count) * gain_count * (fading_cost + mobility_cost)
        return channel_cost + self.estimate_scheme_cost(scored, slot_count)

    def _estimate_class_cost(self, cost_class: CostClass, slot_count: int) -> float:
        network, cost = self.setup.network, SLOT_COSTS[cost_class]
        per_link, transmitter_count = cost.per_link, network.station_count
        link_count = float(network.band_count * network.user_count)
        if network.has_feedback or not cost.is_optimiser:
            slot_count += self.warmup_slot_count
        if cost.is_optimiser:
            link_count *= self.user_activity
        match cost_class:
            case CostClass.FITTED_PER_DROP:
                fit_count = math.ceil(slot_count / REFIT_PERIOD_SLOTS) if needs_refitting(self.setup) else 1
                slot_count += fit_count * PLAN_FIT_PASS_COUNT * count_sample_slots(network)
            case CostClass.FP | CostClass.MULTISTART:
                if network.band_count == 1 and network.access == "simultaneous":
                    transmitter_count = network.user_count
                else:
                    per_link *= FP_CELLULAR_FACTOR
            case CostClass.SEARCH:
                link_count *= (network.user_count / network.station_count) ** (SEARCH_USER_EXPONENT - 1)
        return slot_count * link_count * (per_link + cost.per_gain * transmitter_count)


def plan_workload(test_set: TestSet, selection: SchemeSelection, sizes: RequestedSizes) -> Workload:
    """Choose the optional schemes, and the sizes that the user left as None, to fit the budget."""
    network, source = test_set.setup.network, test_set.setup.source
    warmup = estimate_warmup(test_set)
    episodes = test_set.create_episodes(sizes.seed, sizes.drops, sizes.slots, warmup.slot_count)
    model = CostModel(test_set.setup, episodes.warmup_slot_count, warmup.user_activity)
    can_set_drops = sizes.drops is None and not source.has_finite_drops
    can_set_slots = sizes.slots is None and source.is_consecutive and not source.has_finite_slots
    drop_count, slot_count = episodes.drop_count, episodes.slot_count
    if can_set_slots:
        slot_count = max(slot_count, _count_traffic_slots(network))

    min_drop_count = min(drop_count, max(MIN_DROPS, drop_count // 5)) if can_set_drops else drop_count
    max_optional_cost = MAX_OPTIONAL_COST if can_set_drops else MAX_OPTIONAL_COST_ON_ALL_DROPS

    def select_optional_schemes(slot_count: int) -> list[Scheme]:
        selected: list[Scheme] = []
        for scheme in selection.optional:
            group, limit = [*selected, scheme], max_optional_cost / min_drop_count
            if scheme.cost_class == CostClass.MULTISTART:
                # It adds little to `search`, so it must be affordable without reducing the drops.
                group, limit = [scheme], MAX_OPTIONAL_COST_ON_ALL_DROPS / episodes.drop_count
            if model.estimate_scheme_cost(group, slot_count) <= limit:
                selected.append(scheme)
        return selected

    if can_set_drops and can_set_slots and not network.has_feedback:
        # Use fewer slots if that admits another scheme.
        candidates = slot_count, _count_short_slots(network)
        slot_count = max(candidates, key=lambda count: len(select_optional_schemes(count)))
    optional = select_optional_schemes(slot_count)
    schemes = [*selection.required, *optional]

    if can_set_drops:
        cost_per_drop = model.estimate_total_cost(schemes, slot_count)
        if optional:
            drop_count = max(min_drop_count, min(drop_count, _round_down_count(TARGET_COST / cost_per_drop)))
        drop_count = min(drop_count, max(2, _round_down_count(MAX_COST / cost_per_drop)))
    if can_set_drops and can_set_slots:
        slot_count = _reduce_slot_count(model, schemes, drop_count, slot_count)

    notes = []
    if omitted := ", ".join(scheme.name for scheme in selection.optional if scheme not in optional):
        text = t"Left out, as slow at this size: {omitted}. To see one, name it in {Argument('schemes')}."
        notes.append(Note(NoteCode.SCHEME_OMITTED, None, Message(text)))
    if (drop_count, slot_count) != (episodes.drop_count, episodes.slot_count):
        episodes = test_set.create_episodes(sizes.seed, drop_count, slot_count, warmup.slot_count)
    cost = episodes.drop_count * model.estimate_total_cost(schemes, episodes.slot_count)
    return Workload(episodes, schemes, notes, cost)


def _count_traffic_slots(network: Network) -> int:
    """Return the slots, in hundreds, in which enough files arrive; 0 with full buffers."""
    if network.traffic is None:
        return 0
    files_per_user = max(TARGET_FILES_PER_DROP / network.user_count, MIN_FILES_PER_USER)
    slot_count = min(files_per_user, MAX_FILES_PER_USER) / max(network.traffic.files_per_slot, 1e-9)
    return min(math.ceil(slot_count / 100) * 100, MAX_TRAFFIC_SLOTS)


def _count_short_slots(network: Network) -> int:
    """Return about `SHORT_SLOT_COUNT` slots, in whole rounds of `round-robin`."""
    if network.user_count > MAX_ROUND_SLOTS:
        return SHORT_SLOT_COUNT
    return round(SHORT_SLOT_COUNT / network.user_count) * network.user_count


def _reduce_slot_count(model: CostModel, schemes: Sequence[Scheme], drop_count: int, slot_count: int) -> int:
    """Halve `slot_count` until the cost is within `MAX_COST`, or the warm-up dominates it."""
    while slot_count >= 2 * MIN_SLOTS:
        cost = model.estimate_total_cost(schemes, slot_count)
        if drop_count * cost <= MAX_COST or model.estimate_total_cost(schemes, slot_count // 2) > 0.75 * cost:
            break
        slot_count //= 2
    return slot_count


def _round_down_count(count: float) -> int:
    """Round down to one significant digit, so that a small change in an estimate rarely changes a size."""
    unit = 10 ** int(math.log10(max(count, 1)))
    return int(count // unit * unit)
