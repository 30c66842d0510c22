"""A trained policy: the actor's weights, and everything else that stations need to choose their powers."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

import rust_channel as rc
from popa_tf.config import validate_integer
from popa_tf.errors import PopaError
from popa_tf.io.arrays import open_arrays, save_arrays
from popa_tf.network import Network, Purpose
from popa_tf.policy.arguments import ARGUMENT_ERRORS, convert_to_array, convert_to_popa_error
from popa_tf.policy.conditions import TrainingConditions, sample_levels_db
from popa_tf.policy.defaults import NetworkDefaults
from popa_tf.policy.migrations import migrate_policy
from popa_tf.policy.observation import ObservationConfig
from popa_tf.policy.session import Session
from popa_tf.policy.storage import decode_fields, encode_fields
from popa_tf.sources.source import GainBatch
from popa_tf.splits import TrainingDataFingerprint

PRETRAINED = "pretrained"


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """Actors, with their inputs, the scaling of those, and the mapping from actions to watts.

    The objective, SINR cap, power limits and topology are those of the network that it runs on.
    """

    weights: tuple[np.ndarray, ...]
    """Alternating kernels [agent, in, out] and biases [agent, out]."""
    scaling: np.ndarray
    """The gain, offset and log_scale of each input, [3, input]."""
    observation: ObservationConfig
    power_decades: float
    scale_free: bool
    defaults: NetworkDefaults
    conditions: TrainingConditions
    training_data: tuple[TrainingDataFingerprint, ...] = ()
    """The parts of gain files that its run, and the runs that it was fine-tuned from, learned on."""

    def __repr__(self) -> str:
        count = self.agent_count
        actors = "one actor for all links" if count == 1 else f"an actor for each of {count} links"
        return f"<Policy: {actors}, {len(self.inputs)} inputs>"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "actor"}

    @cached_property
    def actor(self) -> rc.Actor:
        """The Rust actor. All callers share it, so its weights must not be modified."""
        return self.create_actor()

    def create_actor(self) -> rc.Actor:
        """Return a new Rust actor, whose weights the caller may modify."""
        limits_w, noise_w = self.defaults.band_limits_w, self.noise_w if self.scale_free else None
        return rc.Actor(
            self.weights, self.scaling, limits_w, self.power_decades, inputs=self.inputs, noise_w=noise_w
        )

    @property
    def inputs(self) -> list[str]:
        """The names of the entries of the state that `act` takes, in order."""
        return list(self.observation.inputs)

    @property
    def agent_count(self) -> int:
        """The number of actors: 1 if all links share one."""
        return len(self.weights[0])

    @property
    def has_score(self) -> bool:
        """Whether the actor also selects the user or the band. If not, the PF scheduler does."""
        return self.weights[-1].shape[-1] > 2

    @property
    def p_max_w(self) -> np.ndarray:
        """The power limit of the training network in watts, [1] or [link]."""
        return np.array(self.defaults.p_max_w)

    @property
    def noise_w(self) -> float:
        """The noise power of the training network in watts, on one band."""
        return self.defaults.noise_w

    @property
    def link_count(self) -> int | None:
        """The number of links if each has its own actor or its own p_max, and otherwise None."""
        count = max(self.agent_count, len(self.defaults.p_max_w))
        return count if count > 1 else None

    def act(self, state: ArrayLike, link: int | None = None) -> Any:
        """Return powers [..., link] in watts for unscaled states [..., link, input].

        With `link`, every state [..., input] is that link's, and the result is [...].
        """
        try:
            return self.actor.act(state, link)
        except ARGUMENT_ERRORS as error:
            raise convert_to_popa_error(error) from None

    def score(self, state: ArrayLike, link: int | None = None) -> Any:
        """Return scheduling scores, with the arguments and shapes of `act`.

        A station serves its user with the highest score, and a one-band link selects its highest band.
        """
        if not self.has_score:
            raise PopaError("this policy sets powers only, and has no score; the preset cooperative has one")
        try:
            return self.actor.score(state, link)
        except ARGUMENT_ERRORS as error:
            raise convert_to_popa_error(error) from None

    def run(
        self,
        gains: ArrayLike,
        p_max_w: ArrayLike | None = None,
        noise_w: ArrayLike | None = None,
        *,
        serving: ArrayLike | None = None,
        **network: Any,
    ) -> np.ndarray:
        """Run the policy in closed loop, and return the powers [slot, link] that it transmits, in watts.

        Slot t depends only on earlier slots, unless delay_slots is 0.

        Args:
            gains: Linear power gains [slot, tx, rx]. A drop axis may follow the slot axis, here and in the
                result.
            p_max_w, noise_w, network: As in `session`.
            serving: Each user's station [..., user]. Gains then end in [band, station, user], and the
                result in [band, user].
        """
        gains = convert_to_array("gains", gains)
        axes = ["tx", "rx"] if serving is None else ["band", "station", "user"]
        leading_shape = gains.shape[: -len(axes)]
        if len(leading_shape) not in (1, 2) or (serving is None and gains.shape[-1] != gains.shape[-2]):
            raise PopaError(
                f"gains must be [slot, {', '.join(axes)}], with an optional drop axis after the slot; "
                f"got shape {gains.shape}"
            )
        sizes = {"links": gains.shape[-1], "drops": leading_shape[1] if len(leading_shape) == 2 else None}
        if serving is not None:
            sizes |= {"bands": gains.shape[-3], "stations": gains.shape[-2]}
        session = self.session(p_max_w=p_max_w, noise_w=noise_w, **sizes | network)
        try:
            power_w = session.network.run(self.actor, gains, serving).power_w
        except ARGUMENT_ERRORS as error:
            raise convert_to_popa_error(error) from None
        session.check_conditions(gains[:: max(1, len(gains) // 16)])
        return power_w if gains.dtype == np.float32 else power_w.astype(np.float64)

    def session(
        self,
        links: int | None = None,
        p_max_w: ArrayLike | None = None,
        noise_w: ArrayLike | None = None,
        drops: int | None = None,
        **network: Any,
    ) -> Session:
        """Return stations with no measurements yet, which run this policy one slot at a time.

        Arguments that are left out default to those of the training network.

        Args:
            links: The number of links (users). It may be left out if `serving` or the policy implies it.
            p_max_w: The power limit in watts: one value, or one for each link or station.
            noise_w: The noise power on one band, in watts.
            drops: The number of independent networks, which adds a leading axis to every array.
            network: Keywords of `rc.Network`, such as objective, sinr_cap_db and delay_slots or, for
                several users in a cell, stations, serving, bands and access.
        """
        defaults, is_square = self.defaults, network.get("stations") is None
        if links is None and (serving_shape := convert_to_array("serving", network.get("serving")).shape):
            links = serving_shape[-1]
        links = self.link_count if links is None else links
        if links is None:
            raise PopaError("this policy supports any number of links; pass links=, or serving= [user]")
        validate_integer("links", links, 1, rc.MAX_USERS)
        if self.agent_count not in (1, links):
            raise PopaError(f"this policy has an actor for each of {self.agent_count} links; got {links}")
        if p_max_w is None and len(defaults.p_max_w) not in ((1, links) if is_square else (1,)):
            raise PopaError(f"this policy's default p_max_w is for {self.link_count} links; pass p_max_w=")
        keywords = self.observation.to_keywords() | {
            "links": links,
            "p_max_w": self.p_max_w if p_max_w is None else p_max_w,
            "noise_w": self.noise_w if noise_w is None else noise_w,
            "drops": drops,
            "sinr_cap_db": defaults.sinr_cap_db,
            "objective": defaults.objective,
            "min_rate": defaults.min_rate,
            "access": "simultaneous" if is_square else defaults.access,
            "bands": 1 if is_square else defaults.bands,
            "delay_slots": defaults.delay_slots,
        }
        if is_square and self.observation.has_reports:
            # Each link is a station here, so a report must reach all links of the neighbouring and own cells.
            listener_count = (self.observation.report_neighbours + 1) * defaults.users_per_cell - 1
            keywords["report_neighbours"] = min(listener_count, rc.MAX_LINKS)
        return Session(self.actor, self.conditions, keywords | network)

    def create_simulator(self, network: Network, drops: range, seed: int, purpose: Purpose) -> rc.Network:
        """Return a simulator of `drops` of `network` whose states are this policy's inputs."""
        return network.create_simulator(drops, seed, purpose, **self.observation.to_keywords())

    def find_incompatibility(self, network: Network) -> str | None:
        """Return the reason why this policy cannot run on `network`, or None."""
        if self.agent_count in (1, link_count := network.user_count):
            return None
        return f"it has an actor for each of {self.agent_count} links, but the network has {link_count}"

    def find_mismatches(self, network: Network, sample: GainBatch) -> list[str]:
        """Describe each way in which `network`, with the gains of `sample`, differs from training."""
        levels_db, delay_slots = sample_levels_db(network, sample), network.measurement.delay_slots
        return self.conditions.find_mismatches(levels_db, network.objective.name, network.access, delay_slots)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the named arrays of policy.npz."""
        return encode_fields(vars(self))

    @classmethod
    def from_arrays(cls, path: Path, arrays: Mapping[str, np.ndarray], users_per_cell: int = 1) -> Self:
        """Decode `arrays` of any format, read from `path`. Only format 1 needs `users_per_cell`."""
        policy = cls(**decode_fields(migrate_policy(path, arrays, users_per_cell)))
        # Evaluating the actor detects corrupt weights while the caller can still name the file.
        policy.actor.act(np.zeros(len(policy.inputs)), 0)
        return policy

    def save(self, path: Path) -> None:
        """Write the policy to the .npz file `path`, atomically."""
        save_arrays(path, self.to_arrays())

    @classmethod
    def load(cls, path: Path, users_per_cell: int = 1) -> Self:
        """Read the .npz file `path`. Only format 1 needs `users_per_cell`, which its run records."""
        with open_arrays(path) as arrays:
            return cls.from_arrays(path, arrays, users_per_cell)


@cache
def load_pretrained_policy() -> Policy:
    """Return the cooperative policy that ships with popa, which was trained on a mixture of networks."""
    return Policy.load(Path(__file__).with_name(f"{PRETRAINED}.npz"))
