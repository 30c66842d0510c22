"""What a scenario, a gain file or a measurement dataset says about its network, before the noise is known."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from popa_tf.network import Network
from popa_tf.readers import ReadSummary
from popa_tf.sources.source import Deployment, DropBatch
from popa_tf.splits import TrainingDataFingerprint


class ChannelOrigin(ABC):
    """The stations, users and unfaded or recorded gains from which a network and its source are built."""

    p_max_w: np.ndarray
    """[station]."""
    user_count: int
    fixed_serving: np.ndarray | None = None
    """Each user's station [user], if it is the same in every drop and slot."""
    has_fixed_links: bool = False
    """Whether links are defined by their cell or by a tx,rx file, whatever the gains."""
    station_names: tuple[str, ...] | None = None
    sites_m: np.ndarray | None = None
    """The stations' positions [station, 2], if they are known and the same in every drop."""
    azimuth_deg: np.ndarray | None = None
    """[station], clockwise from north."""

    @property
    def areas_m(self) -> Sequence[Sequence[Sequence[float]]]:
        """The corners of each station's cell, where a scenario defines cells."""
        return ()

    @property
    def channels_hash(self) -> str | None:
        """The content hash of the file of gains, if there is one."""
        return None

    @abstractmethod
    def sample_mean_gains(self, matrix_count: int) -> DropBatch:
        """Return a fixed sample of at most `matrix_count` matrices, without fading where that is known."""

    @abstractmethod
    def draw_deployment(self, deployment_seed: int) -> Deployment:
        """Return the drop that `deployment_seed` selects. The origin must have large-scale drops."""

    @abstractmethod
    def summarize_files(self, network: Network) -> tuple[ReadSummary, ...]:
        """Return what was read from the user's files."""

    def compute_fingerprint(self, deployment_seed: int | None = None) -> TrainingDataFingerprint | None:
        """Return what a learner sees of the file of gains, on all its drops or on one deployment."""
        return None

    def is_deployment_seen(self, fingerprint: TrainingDataFingerprint, deployment_seed: int) -> bool:
        """Return whether a learner saw the large-scale gains of that deployment."""
        return False

    def _find_strongest_stations(self, large_scale: np.ndarray) -> np.ndarray:
        """Return each user's strongest station at full power: [drop, station, user] -> [drop, user]."""
        return np.stack([(gains * self.p_max_w[:, None]).argmax(axis=0) for gains in large_scale])

    def _create_deployment(self, drop: DropBatch) -> Deployment:
        unknown = np.empty((0, 2))
        return Deployment(
            large_scale=drop.large_scale[0].astype(np.float64),
            serving=drop.serving[0].astype(np.int64),
            sites_m=unknown if self.sites_m is None else self.sites_m,
            users_m=unknown if drop.users_m is None else drop.users_m[0],
        )
