"""The cooperative protocol as separate objects in NumPy, which share only their messages."""

from collections import deque
from dataclasses import dataclass

import numpy as np

TAP_COUNT = 4
FRACTIONS = (1, 0.1, 0.01)
LOSS_KINDS = (*FRACTIONS, "price", "planned", "blocked", "any_blocked", "rival")


@dataclass
class Report:
    """From a user to its own station, once per slot. Arrays are [band]."""

    measured: np.ndarray  # Eq. 14, [band, 8]
    intercell_w: np.ndarray
    direct: np.ndarray
    neighbour_gains: dict  # The predicted gains from each neighbour
    far_w: np.ndarray  # The strongest of the other stations, and the residual
    mean_direct: np.ndarray
    mean_interference_w: np.ndarray
    uncertainty: float


class User:
    """Measures its own column of the gains, and each station's power."""

    def __init__(self, station, neighbour_count):
        self.station, self.neighbour_count = station, neighbour_count
        self.history, self.mean, self.known_count = deque(maxlen=TAP_COUNT + 1), 0.0, 0
        self.moments, self.sample_count = np.zeros((TAP_COUNT + 1, TAP_COUNT + 1)), 0.0

    def predict_gains(self, gains):
        self.known_count += 1
        self.history.appendleft(gains)
        self.mean = self.mean + max(0.02, 1 / self.known_count) * (gains - self.mean)
        if self.known_count > TAP_COUNT:
            terms = np.roll([(gain / self.mean - 1).ravel() for gain in self.history], -1, axis=0)
            sampled = terms[:, (16 * self.known_count + np.arange(min(16, gains.size))) % gains.size]
            self.moments = 0.99 * self.moments + sampled @ sampled.T
            self.sample_count = 0.99 * self.sample_count + sampled.shape[1]
        sums = self.moments + np.eye(TAP_COUNT + 1)
        target = sums[TAP_COUNT, :TAP_COUNT] + [0.5, 0, 0, 0]
        taps = np.linalg.solve(sums[:TAP_COUNT, :TAP_COUNT], target)
        history = [self.history[min(tap, len(self.history) - 1)] - self.mean for tap in range(TAP_COUNT)]
        uncertainty = np.sqrt((sums[TAP_COUNT, TAP_COUNT] - taps @ target) / (self.sample_count + 1))
        return np.maximum(self.mean + np.tensordot(taps, history, 1), 0.01 * self.mean), uncertainty

    def create_report(self, gains, interference_w, station_w, own_w, intracell_w):
        """`gains` and `station_w` are [band, station], and `interference_w` is [band, interfering link]."""
        predicted, uncertainty = self.predict_gains(gains)
        others = [station for station in np.argsort(-self.mean.sum(axis=0)) if station != self.station]
        neighbours, far = others[: self.neighbour_count], others[self.neighbour_count :]
        far_w = np.pad((predicted * station_w)[:, far], ((0, 0), (0, 1)))
        strongest_w = np.pad(-np.sort(-interference_w), ((0, 0), (0, 5)))[:, :5]
        return Report(
            measured=np.column_stack(
                [own_w, gains[:, self.station], interference_w.sum(axis=1), strongest_w]
            ),
            intercell_w=(gains * station_w)[:, others].sum(axis=1),
            direct=predicted[:, self.station],
            neighbour_gains={station: predicted[:, station] for station in neighbours},
            far_w=np.column_stack([far_w.max(axis=1), np.sort(far_w)[:, :-1].sum(axis=1)]),
            mean_direct=self.mean[:, self.station],
            mean_interference_w=(self.mean * station_w)[:, others].sum(1)
            + self.mean[:, self.station] * intracell_w,
            uncertainty=uncertainty,
        )


@dataclass
class NeighbourMessage:
    """From a user's station to that user's neighbours, before each turn. Arrays are [band]."""

    gain: np.ndarray
    strongest_w: np.ndarray
    residual_w: np.ndarray
    signal_w: np.ndarray
    full_w: np.ndarray
    weight: float
    chosen: np.ndarray


class Station:
    def __init__(self, index, user_count, policy, access, band_count, limit_w, noise_w, cap):
        self.index, self.policy, self.access, self.band_count = index, policy, access, band_count
        self.limit_w, self.noise_w, self.cap = limit_w, noise_w, cap
        self.weights = np.ones(user_count)
        self.states = np.zeros((band_count, user_count, len(policy.inputs)))

    def compute_rate(self, signal_w, total_w):
        return np.log2(1 + np.minimum(signal_w / total_w, self.cap))

    def update_weights(self, se):
        min_average_rate = 1e-4 if self.access == "scheduled" else 0.01
        self.weights = 1 / np.maximum(0.98 / self.weights + 0.02 * se, min_average_rate)

    def begin_slot(self, reports, last_power_w):
        """Plan the last slot's powers. A scheduled station moves them to the baseline's users."""
        self.reports, self.power_w = reports, last_power_w.copy()
        rates = [
            self.compute_rate(r.measured[:, 1] * self.limit_w, r.intercell_w + self.noise_w) for r in reports
        ]
        metric = np.transpose(rates) * self.weights
        self.chosen = np.ones_like(metric)
        if self.access == "scheduled":
            self.chosen = 1.0 * (metric.argmax(axis=1)[:, None] == np.arange(len(reports)))
            self.power_w = self.chosen * last_power_w.sum(axis=1, keepdims=True)
        if self.access == "one-band":
            self.chosen = 1.0 * (last_power_w > 0)

    def summarise_plan(self):
        """Return the largest power on each band, and the sum of the others."""
        ordered_w = np.sort(self.power_w)
        return ordered_w[:, -1], ordered_w[:, :-1].sum(axis=1)

    def create_messages(self, plans):
        """Return, for each of its users, a message for each of that user's neighbours."""
        outboxes = []
        for user, report in enumerate(self.reports):
            terms_w = [
                report.far_w[:, 0],
                *(gain * plans[neighbour][0] for neighbour, gain in report.neighbour_gains.items()),
            ]
            if self.access != "scheduled":
                terms_w += [report.direct * power for power in np.delete(self.power_w, user, axis=1).T]
            terms_w = np.sort(terms_w, axis=0)
            others_w = sum(gain * plans[neighbour][1] for neighbour, gain in report.neighbour_gains.items())
            residual_w = terms_w[:-1].sum(axis=0) + report.far_w[:, 1] + others_w + self.noise_w
            signals_w = report.direct * self.power_w[:, user], report.direct * self.limit_w
            common = terms_w[-1], residual_w, *signals_w, self.weights[user], self.chosen[:, user]
            gains = report.neighbour_gains | {self.index: report.direct}
            outboxes.append({neighbour: NeighbourMessage(gain, *common) for neighbour, gain in gains.items()})
        self.own_messages = [messages.pop(self.index) for messages in outboxes]
        return outboxes

    def compute_losses(self, message, power_w):
        """Return each kind of loss [band] that this station causes one user, in weighted bit/s/Hz."""
        planned_w, added_w = message.gain * power_w, message.gain * self.limit_w
        others_w, signal_w = message.residual_w + (message.strongest_w - planned_w), message.signal_w
        total_w, selected_weight = others_w + planned_w, message.weight * message.chosen
        weight = selected_weight if self.access == "one-band" else message.weight

        def compute_loss(signal_w, base_w, added_w):
            return self.compute_rate(signal_w, base_w) - self.compute_rate(signal_w, base_w + added_w)

        blocked, backoff = compute_loss(message.full_w, others_w, added_w), 1 - signal_w / message.full_w
        return {f: selected_weight * compute_loss(signal_w, others_w, f * added_w) for f in FRACTIONS} | {
            "price": selected_weight * added_w / total_w * signal_w / (signal_w + total_w),
            "planned": selected_weight * compute_loss(signal_w, others_w, planned_w),
            "blocked": selected_weight * blocked,
            "any_blocked": weight * blocked,
            "rival": weight * backoff * compute_loss(message.full_w, message.residual_w, added_w),
        }

    def compute_state(self, user, received, progress):
        report, own, weight = self.reports[user], self.own_messages[user], self.weights[user]
        scheduled, total_w = self.access == "scheduled", own.strongest_w + own.residual_w
        power_w = self.power_w.sum(axis=1) if scheduled else self.power_w[:, user]
        intracell = [] if scheduled else self.own_messages[:user] + self.own_messages[user + 1 :]
        terms = [self.compute_losses(message, power_w) for message in received + intracell]
        zero = np.zeros(self.band_count)
        losses = {kind: np.array([zero, *(term[kind] for term in terms)]) / weight for kind in LOSS_KINDS}
        rates = [self.compute_rate(m.full_w, m.strongest_w + m.residual_w) for m in self.own_messages]
        metrics = self.weights[:, None] * (np.array(rates) + 1e-6)
        values = dict(zip(self.policy.inputs, report.measured.T, strict=False)) | {
            "weight": weight,
            "mean_signal_w": report.mean_direct * self.limit_w,
            "mean_interference_w": report.mean_interference_w,
            "predicted_signal_w": own.full_w,
            "predicted_interference_w": total_w - self.noise_w,
            "own_rate": self.compute_rate(own.full_w, total_w),
            "cleared_rate": self.compute_rate(own.full_w, own.residual_w),
            "price": losses["price"].sum(0),
            "loss_now": losses["planned"].sum(0),
            "largest_loss_at_p_max": losses[1].max(0),
            "blocked_rate": losses["blocked"].sum(0),
            "largest_blocked_rate": losses["any_blocked"].max(0),
            "largest_rival_rate": losses["rival"].max(0),
            "loudest_w": own.strongest_w,
            "sinr_over_cap": own.full_w / total_w / self.cap,
            "uncertainty": report.uncertainty,
            "intended_w": power_w,
            "chosen": own.chosen,
            "share_of_best_user": metrics[user] / metrics.max(axis=0) if scheduled else 1,
            "share_of_best_band": metrics[user] / metrics[user].max() if self.access == "one-band" else 1,
            "progress": progress,
            "limit_w": self.limit_w,
            "noise_w": self.noise_w,
        }
        for level, loss, net in (
            (1, "p_max", ""),
            (0.1, "tenth", "_at_tenth"),
            (0.01, "hundredth", "_at_hundredth"),
        ):
            values[f"loss_at_{loss}"] = losses[level].sum(0)
            values[f"net_rate{net}"] = self.compute_rate(level * own.full_w, total_w) - losses[level].sum(0)
        return np.column_stack(
            [np.broadcast_to(values[name], self.band_count) for name in self.policy.inputs]
        )

    def take_turn(self, received, group, step):
        turns, passes = self.policy.observation.turns, self.policy.observation.passes
        offsets = np.arange(len(self.reports)) * (self.access != "scheduled")
        users = np.flatnonzero((group + offsets) % turns == step % turns)
        if not len(users):
            return
        for user in users:
            self.states[:, user] = self.compute_state(user, received, step / (turns * passes))
        scores = self.policy.score(self.states[:, users])
        axis = {"scheduled": 1, "one-band": 0}.get(self.access)
        self.chosen = self.chosen.copy()
        self.chosen[:, users] = 1 if axis is None else scores == scores.max(axis, keepdims=True)
        self.power_w[:, users] = self.chosen[:, users] * self.policy.act(self.states[:, users])


def decide_powers(stations, reports, last_power_w, groups, step_count):
    """Exchange the messages of one slot, and return the powers [band, user]."""
    for station, *own in zip(stations, reports, np.hsplit(last_power_w, len(stations)), strict=True):
        station.begin_slot(*own)
    for step in range(step_count):
        plans = [station.summarise_plan() for station in stations]
        inboxes = [[] for _ in stations]
        for station in stations:
            neighbours = {neighbour for report in station.reports for neighbour in report.neighbour_gains}
            for messages in station.create_messages({index: plans[index] for index in neighbours}):
                for neighbour, message in messages.items():
                    inboxes[neighbour].append(message)
        for station, inbox, group in zip(stations, inboxes, groups, strict=True):
            station.take_turn(inbox, group, step)
    return np.hstack([station.power_w for station in stations])
