"""Fitting fixed station powers by fixed-point iteration, for stations that schedule users in every slot.

Each iteration simulates a sample of slots with the network's weights, queues, rate model and delay. With w a
scheduled user's weight, and r' = SINR / (1 + SINR) the slope of its rate in ln(SINR), station s has

    benefit[s] = Σ over its own users of w × r'
    cost[s]    = Σ over other users of w × r' × (interference from s) / (interference plus noise)

The two are equal at an interior optimum, so an iteration multiplies the power of s by benefit / cost. This
holds for every objective, because the weights are the objective's gradient.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

import rust_channel as rc
from popa_tf.network import Network, UserResults
from popa_tf.sources.source import GainBatch

STAGE_COUNT = 2
"""The plan is evaluated after each stage, because the iteration may overshoot while weights converge."""
EXTENDED_STAGE_COUNT = 6
"""With weights or queues, or for a plan that all drops share."""
ITERATIONS_PER_STAGE = 4
INITIAL_MAX_STEP = 4.0
"""The largest factor by which the first iteration changes a power. It decays to nearly 1 in the last."""
TRAFFIC_MOMENTUM = 0.7
"""One sample holds few files, so under traffic the benefits and costs are averaged over iterations."""
PERTURBED_START_COUNT = 4
"""Extra searches on the mean gains under weak fading, which find other good sets of silent stations."""
PERTURBATION_EXPONENT = 0.25
SEARCH_START_COUNT = 63
MIN_IMPROVEMENT_RATIO = 1.003
"""With weights or queues, the factor on all rates needed to replace the initial plan. Less may be noise."""
TRAFFIC_EVALUATION_SLOTS = 512
"""Under traffic, the number of slots needed to distinguish two plans."""


def fit_fixed_powers(
    network: Network, sample: GainBatch, *, shared: bool = False, first_drop: int = 0
) -> np.ndarray:
    """Return the station powers in watts, [drop, station], that maximise the network's utility on `sample`.

    On `sample`, the result is never worse than full power.

    Args:
        shared: whether all drops get the same plan.
        first_drop: the index of the sample's first drop, which selects its arrivals and measurement errors.
    """
    drops = range(first_drop, first_drop + sample.gains.shape[1])
    fitter = PlanFitter(network, sample, drops, shared)
    plan_w = np.broadcast_to(network.p_max_w, (len(drops), network.station_count))
    # With weights no station stays silent, and the iteration from full power meets no other local optimum.
    if not network.has_feedback:
        plan_w = fitter.select_best_plan([plan_w, *fitter.search_initial_plans()])
    return fitter.select_best_plan([plan_w, *fitter.iter_improved_plans(plan_w)])


@dataclass(frozen=True)
class PlanFitter:
    """Improves and evaluates plans, in watts [drop, station], on one sample of slots."""

    network: Network
    sample: GainBatch
    drops: range
    is_shared: bool

    def search_initial_plans(self) -> np.ndarray:
        """Return plans [plan, drop, station] from `rc.search` on the mean gains and perturbations of them."""
        network, drop_slice = self.network, slice(1 if self.is_shared else None)
        gains, serving = self.sample.gains[:, drop_slice], self.sample.serving[-1, drop_slice]
        mean_gains = gains.mean(axis=(0, 2))[None, :, None]
        faded_gains = gains[:: math.ceil(len(gains) / PERTURBED_START_COUNT), :, :1]
        perturbed_gains = mean_gains ** (1 - PERTURBATION_EXPONENT) * faded_gains**PERTURBATION_EXPONENT
        power_w = rc.search(
            np.concatenate([mean_gains, perturbed_gains]),
            network.p_max_w,
            # Splitting the power over the bands is equivalent to multiplying the noise.
            network.noise_w * float(network.p_max_w.max() / network.band_limits_w.max()),
            starts=SEARCH_START_COUNT,
            serving=serving,
            access="scheduled",
            **network.rate_model.get_options(),
        )
        plans_w = (power_w * _create_serving_mask(serving, network.station_count)).sum(axis=-1)
        return np.broadcast_to(plans_w, (len(plans_w), len(self.drops), network.station_count))

    def select_best_plan(self, plans_w: list[np.ndarray]) -> np.ndarray:
        """Return the plan of the highest utility in each drop, or over all drops. Ties go to the first."""
        margin = MIN_IMPROVEMENT_RATIO if self.network.has_feedback else 1.0
        utilities = [self._evaluate_plan(plans_w[0], margin), *map(self._evaluate_plan, plans_w[1:])]
        return np.array(plans_w)[np.argmax(utilities, axis=0), np.arange(len(self.drops))]

    def iter_improved_plans(self, plan_w: np.ndarray) -> Iterator[np.ndarray]:
        """Run the fixed-point iteration from `plan_w`, and yield the plan after each stage."""
        network, simulator = self.network, self._create_simulator()
        benefit, cost = np.zeros((2, *plan_w.shape))
        momentum = TRAFFIC_MOMENTUM if network.traffic else 0.0
        stage_count = EXTENDED_STAGE_COUNT if network.has_feedback or self.is_shared else STAGE_COUNT
        max_steps = INITIAL_MAX_STEP ** np.geomspace(1, 0.1, ITERATIONS_PER_STAGE * stage_count)
        for iteration, max_step in enumerate(max_steps, 1):
            new_benefit, new_cost = self._compute_benefit_and_cost(self._run_plan(simulator, plan_w))
            benefit, cost = momentum * benefit + new_benefit, momentum * cost + new_cost
            ratio = np.divide(benefit, cost, out=np.where(benefit > 0, max_step, 1.0), where=cost > 0)
            plan_w = np.minimum(plan_w * ratio.clip(1 / max_step, max_step), network.p_max_w)
            if iteration % ITERATIONS_PER_STAGE == 0:
                yield plan_w

    @cached_property
    def _serving_mask(self) -> np.ndarray:
        return _create_serving_mask(self.sample.serving, self.network.station_count)[:, :, None]

    @cached_property
    def _cross_gains(self) -> np.ndarray:
        return np.where(self._serving_mask, np.float32(0), self.sample.gains)

    @cached_property
    def _direct_gains(self) -> np.ndarray:
        serving = self.sample.serving[:, :, None, None]
        return np.take_along_axis(self.sample.gains, serving, axis=3)[:, :, :, 0]

    def _compute_benefit_and_cost(self, rollout: rc.Rollout) -> tuple[np.ndarray, np.ndarray]:
        """Return the two sums of the module's docstring, [drop, station]; [station] for a shared plan."""
        network, power_w = self.network, rollout.power_w
        sinr = rc.sinr(self.sample.gains, power_w, network.noise_w, serving=self.sample.serving)
        slope = rollout.weights[:, :, None] * network.rate_model.compute_log_slope(sinr)
        signal_w = self._direct_gains * power_w
        price = np.divide(slope * sinr, signal_w, out=np.zeros_like(slope), where=sinr > 0)
        over_users = "kdbsu,kdbu->kdbs"  # slot, drop, band, station, user
        benefit = np.einsum(over_users, self._serving_mask, slope)
        station_w = np.einsum(over_users, self._serving_mask, power_w)
        cost = station_w * np.einsum(over_users, self._cross_gains, price)
        axes = (0, 1, 2) if self.is_shared else (0, 2)
        return benefit.sum(axis=axes, dtype=float), cost.sum(axis=axes, dtype=float)

    def _evaluate_plan(self, plan_w: np.ndarray, rate_scale: float = 1.0) -> list[float]:
        """Return the utility of each drop, or one for a shared plan, with all rates times `rate_scale`."""
        network, simulator, sample_length = self.network, self._create_simulator(), len(self.sample)
        pass_count = 1
        if network.has_feedback:
            min_slot_count = TRAFFIC_EVALUATION_SLOTS if network.traffic else network.warmup_slots
            pass_count = math.ceil(min_slot_count / sample_length)
            for _ in range(pass_count):  # Warm up the weights and queues.
                self._run_plan(simulator, plan_w)
        se, activity = np.zeros((2, len(self.drops), network.user_count))
        for _ in range(pass_count):
            rollout = self._run_plan(simulator, plan_w)
            se += rate_scale * rollout.se.mean(axis=0, dtype=float) / pass_count
            activity += (rollout.weights > 0).mean(axis=0) / pass_count
        rows = [slice(None)] if self.is_shared else [slice(drop, drop + 1) for drop in range(len(se))]
        return [network.objective.compute_utility(UserResults(se[row], activity[row])) for row in rows]

    def _create_simulator(self) -> rc.Network:
        # The purpose "train" gives other arrivals and errors than those on which the plan is scored.
        return self.network.create_simulator(self.drops, 0, "train", interferers=0)

    def _run_plan(self, simulator: rc.Network, plan_w: np.ndarray) -> rc.Rollout:
        return simulator.run_scheduled(self.sample.gains, self.sample.serving, station_w=plan_w)


def _create_serving_mask(serving: np.ndarray, station_count: int) -> np.ndarray:
    """Return whether each station serves each user: [..., user] -> [..., station, user]."""
    return serving[..., None, :] == np.arange(station_count)[:, None]
