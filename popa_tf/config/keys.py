"""The config keys by section, with their defaults (the paper's), ranges and descriptions.

A new key is one line here. If older runs behaved differently from its default, add a migration in `runs`.
"""

from functools import cache
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.fields import FieldInfo

MAX_SEED = 2**63 - 1
MAX_STATIONS, MAX_USERS, MAX_BANDS = 4096, 16_384, 64
MAX_LINKS = 4096
"""The limit for a square network, in which each link has its own transmitter."""

type Access = Literal["simultaneous", "scheduled", "one-band"]
_Rate = Annotated[float, Field(ge=0, le=50)]
_Speed = Annotated[float, Field(ge=0, le=500)]


def Key(default: Any, description: str, minimum: float | None = None, maximum: float | None = None) -> Any:
    """Declare a config key, as pydantic's `Field` declares a field."""
    return Field(default, description=description, ge=minimum, le=maximum)


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class GeometryKeys(Section):
    """The positions of stations and users, and the large-scale gains between them."""

    scenario: str = Key("small-cell", "The layout, and its defaults")
    cells: int | None = Key(16, "Stations; with a file, the first N (default all)", 1, MAX_STATIONS)
    users_per_cell: int = Key(1, "Users of each station; each is a link and an agent", 1, 64)
    site_distance_m: float = Key(20.0, "Inter-site distance", 0.1, 1e6)
    inner_radius_m: float = Key(3.0, "Minimum distance from a user to its station", 0.01, 1e5)
    loss_at_1km_db: float = Key(120.9, "Path loss at 1 km", 0, 250)
    loss_per_decade_db: float = Key(37.6, "Path loss for each tenfold distance", 0, 80)
    shadowing_db: float = Key(8.0, "Standard deviation of log-normal shadowing", 0, 30)
    small_per_macro: int = Key(3, "hetnet: small stations in each macro cell", 1, 12)
    small_reach_m: float = Key(40.0, "hetnet: from a small station to the sides of its cell", 0.1, 1e5)
    small_inner_radius_m: float = Key(10.0, "hetnet: inner_radius_m of small stations", 0.01, 1e5)
    small_loss_at_1km_db: float = Key(140.7, "hetnet: loss_at_1km_db of small stations", 0, 250)
    small_loss_per_decade_db: float = Key(36.7, "hetnet: loss_per_decade_db of small stations", 0, 80)
    height_m: float = Key(10.0, "umi, uma: height of stations (default a site file's own)", 2, 1000)
    tilt_deg: float = Key(12.0, "umi, uma: antennas' downward tilt (default a site file's own)", -90, 90)
    indoor_share: float = Key(0.8, "umi, uma: fraction of the users who are indoors", 0, 1)
    side_m: float = Key(500.0, "d2d: side of the square that holds the pairs", 10, 1e6)
    pair_reach_m: float = Key(65.0, "d2d: maximum distance from transmitter to receiver", 1, 1e6)
    decorrelation_m: float = Key(10.0, "Distance over which a moving user's shadowing decorrelates", 1, 1e5)
    carrier_hz: float = Key(2e9, "Carrier, for users' Doppler and the loss in umi, uma, d2d", 1e8, 1e11)
    association: Literal["cell", "strongest"] | None = Key(
        "cell", "Who serves a user: its own cell (or the one a file names), or the strongest station"
    )
    deployment_seed: int = Key(0, "Seed of a fixed deployment (default seed)", 0, MAX_SEED)


class FileKeys(Section):
    """The user's channel files and site lists."""

    channels: str | None = Key(None, "A file of gains, in place of simulated drops")
    axes: str | None = Key(None, "That file's axes, such as slot,tx,rx")
    unit: str | None = Key(None, "That file's unit: linear, db, loss-db, amplitude or dbm")
    variable: str | None = Key(None, "The array to read from that file")
    reference_dbm: float | None = Key(None, "unit dbm: the power at which the signals were sent", -100, 100)
    missing: str | None = Key(None, "That file's code for no path, such as 0, -1 or nan")
    cover_snr_db: float | None = Key(0.0, "A radio map has users only where the SNR reaches this", -100, 100)
    held_out: bool = Key(False, "Whether your own schemes are scored only on the last 20% of that file")
    sites: str | None = Key(None, "A file of station positions, in place of the lattice")
    columns: str | None = Key(None, "Which column of a table holds what, such as lat=8,lon=7")
    crs: str | None = Key(None, "What the sites' x and y are: metres, feet, or a code such as EPSG:3857")


class RadioKeys(Section):
    """What applies to every scheme: power limits, bands, fading, traffic, CSI and the objective."""

    p_max_dbm: float | None = Key(30.0, "Power limit of a link or station (default a file's own)", -100, 100)
    small_p_max_dbm: float = Key(30.0, "hetnet: p_max_dbm of small stations", -100, 100)
    noise_dbm: float | None = Key(-144.0, "Noise at a receiver, in a band (default a file's own)", -220, 100)
    snr_db: float | None = Key(None, "Sets the noise, so that the median SNR at p_max is this", -50, 150)
    access: Access | None = Key(
        "simultaneous", "Who may send at once: all links, one user of each station, or each link on one band"
    )
    bands: int = Key(1, "Frequency bands (subbands, channels), which fade independently", 1, MAX_BANDS)
    bandwidth_hz: float | None = Key(None, "Width of each band; it only turns SE into bit/s", 1, 1e11)
    fading: Literal["gauss-markov", "clarke", "none"] = Key("gauss-markov", "The model of Rayleigh fading")
    doppler_hz: float = Key(10.0, "Maximum Doppler frequency, f_d", 0, 1e5)
    slot_s: float = Key(0.02, "Length of a slot, T_s and T_u", 1e-7, 100)
    speed_kmh: _Speed | tuple[_Speed, _Speed] | None = Key(
        None, "Users move at this speed (0 to 500), or within [minimum, maximum]; it sets their Doppler"
    )
    handover_db: float = Key(3.0, "Hysteresis of the A3 handover rule", 0, 30)
    handover_s: float = Key(0.256, "Time to trigger of the A3 handover rule", 0, 100)
    load_mbps: float | None = Key(None, "Mean traffic for a station (none: buffers are full)", 1e-6, 1e6)
    file_mb: float = Key(0.5, "Size of each file of that traffic, in megabytes", 1e-6, 1e4)
    delay_slots: int = Key(1, "Delay of the CSI that causal schemes have (0: current gains)", 0, 64)
    measurement_error_db: float = Key(0.0, "Standard deviation of the error in that CSI", 0, 30)
    report_step_db: float = Key(0.0, "Quantisation step of that CSI (0: none)", 0, 30)
    sinr_cap_db: float | None = Key(None, "Upper limit of the SINR, in rewards and scores", -30, 200)
    objective: Literal["sum", "fair", "min-rate"] = Key("sum", "The utility that sets the links' weights")
    min_rate: _Rate | tuple[_Rate, ...] = Key(
        1.0, "min-rate: the target in bit/s/Hz (0 to 50), for all links or a list"
    )


class AgentKeys(Section):
    """The inputs, architecture and action space of a station's actor."""

    shared_actor: bool = Key(False, "One actor for all links")
    observation: Literal["local", "reports"] = Key("local", "Eq. 14 alone, or with users' reports")
    inputs: tuple[str, ...] | None = Key(None, "The actor's inputs by name (none: the observation's own)")
    scale_free: bool = Key(False, "The actor sees ratios, rates and powers over the noise, never watts")
    interferers: int = Key(5, "Strongest interferers in the state, c", 0, 64)
    report_neighbours: int = Key(12, "Stations to which each user reports", 1, MAX_STATIONS)
    turns: int = Key(1, "Groups of stations that decide one after another in a slot", 1, 64)
    passes: int = Key(1, "Rounds over those groups in a slot", 1, 16)
    input_scale: float = Key(0.02, "Deviation of the scaled inputs; small ones resist noisy credit", 1e-3, 2)
    hidden: tuple[Annotated[int, Field(ge=1, le=512)], ...] = Key((64, 64), "Hidden layers, 1 to 512 wide")
    power_decades: float = Key(0.0, "Decades of power that the action spans (0: linear)", 0, 12)
    initial_action: float = Key(0.5, "The untrained actor's action", 0.01, 0.99)
    start_share: float | None = Key(
        None, "Fraction of p_max at which each slot's turns start (none: the last slot's power)", 0, 1
    )
    plan_share: float = Key(0.0, "Unshared actors start this far toward the best fixed powers", 0, 0.9)
    spread: Literal["variance", "deviation"] = Key("variance", "What the actor's second output sets")
    min_deviation: float = Key(0.2, "Minimum standard deviation of the action", 1e-3, 1)


class LearnerKeys(Section):
    """The training algorithm and its hyperparameters."""

    preset_name: str = Field("paper", alias="preset", description="The recipe, and its defaults")
    seed: int = Key(0, "Random seed of the whole run", 0, MAX_SEED)
    algorithm: Literal["ppo", "ddpg"] = Key("ppo", "The learner")
    updates: int = Key(300, "Length of training", 1, 10**7)
    rollout_slots: int = Key(100, "Slots for each update, T", 1, 10**5)
    streams: int | None = Key(1, "Networks simulated in parallel (none: about 1,024 links)", 1, 10**5)
    episode_slots: int = Key(0, "Slots before a stream's stations are reset (0: never)", 0, 10**9)
    redraw: bool = Key(False, "A new drop for each episode, so that the run is not tied to one")
    mixture: bool = Key(False, "Train on a mixture of networks, for a policy that suits them all")
    start_from: str | None = Key(None, "A run or policy to start from, in place of random weights")
    batch_rows: int | None = Key(None, "Decisions sampled for each update (none: all)", 1, 10**8)
    credit: Literal["team", "counterfactual"] = Key("team", "GAE on eq. 16, or each link's own effect on it")
    samples: int = Key(8, "counterfactual: actions tried for each link and slot, K", 2, 1024)
    entropy_bonus: float = Key(0.0, "counterfactual: weight of the entropy, against unit advantages", 0, 10)
    clip: float = Key(0.2, "PPO's clip range, epsilon", 0.001, 10)
    gamma: float = Key(0.99, "Discount factor", 0, 0.9999)
    gae_lambda: float = Key(0.97, "GAE's lambda", 0, 1)
    actor_steps: int = Key(50, "Adam steps of the actor in each update, iter_a", 1, 10**4)
    critic_steps: int = Key(50, "Adam steps of PPO's critic in each update, iter_c", 1, 10**4)
    actor_lr: float = Key(1e-3, "The actor's learning rate", 1e-9, 1e30)
    critic_lr: float = Key(1e-3, "The critic's learning rate", 1e-9, 1e30)
    cosine_decay: bool = Key(False, "Learning rates fall along a cosine to the last update")
    max_grad_norm: float | None = Key(None, "Each network's gradient is clipped to this norm", 1e-6, 1e6)
    follow: Literal["best", "latest"] = Key("best", "The actor that stations move toward in training")
    tau: float = Key(0.1, "Fraction of that move made in each slot", 1e-6, 1)
    validate_every: int = Key(5, "Updates between validations", 1, 10**7)
    validation_drops: int = Key(16, "Validation drops or fading streams; fewer above 16 links", 1, 10**5)
    replay_slots: int = Key(10_000, "ddpg: slots in the replay buffer", 1, 10**7)
    replay_batch: int = Key(100, "ddpg: slots in each of the actor_steps minibatches", 1, 10**5)
    exploration: float = Key(0.3, "ddpg: deviation of the noise on the action", 1e-4, 10)
    target_tau: float = Key(0.01, "ddpg: soft-update rate of the target networks", 1e-6, 1)
    tensorboard: bool = Key(False, "Also write the metrics for TensorBoard, into the run directory")


# pydantic lists the fields of the last base first.
class ConfigKeys(LearnerKeys, AgentKeys, RadioKeys, FileKeys, GeometryKeys):
    """The keys of all sections, each validated on its own. `Config` adds derived defaults and the rules."""

    @staticmethod
    @cache
    def get_fields() -> dict[str, FieldInfo]:
        """Return each key's pydantic field."""
        return {field.alias or name: field for name, field in ConfigKeys.model_fields.items()}


def _list_key_names(section: type[Section]) -> tuple[str, ...]:
    return tuple(field.alias or name for name, field in section.model_fields.items())


SECTIONS = {
    "Network: geometry": _list_key_names(GeometryKeys),
    "Network: files": _list_key_names(FileKeys),
    "Network: radio": _list_key_names(RadioKeys),
    "Agent": _list_key_names(AgentKeys),
    "Learner": _list_key_names(LearnerKeys),
}
GEOMETRY_KEYS, FILE_KEYS = _list_key_names(GeometryKeys), _list_key_names(FileKeys)
NETWORK_KEYS = GEOMETRY_KEYS + FILE_KEYS + _list_key_names(RadioKeys)
PATH_KEYS = ("channels", "sites", "start_from")
