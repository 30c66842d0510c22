"""Rules that involve several config keys. Each violation yields its error message."""

from collections.abc import Iterator

from popa_tf.config.keys import MAX_LINKS, MAX_USERS, ConfigKeys
from popa_tf.config.scenarios import SCENARIOS, SCENARIOS_BY_KEY, URBAN_SCENARIOS
from popa_tf.errors import Argument, Message, MessageLike

MISSING_BANDWIDTH_MESSAGE = Message(
    t"load_mbps needs {Argument('bandwidth_hz')}, to convert bit/s/Hz into bits served"
)
MAX_HIDDEN_LAYERS = 8

_CHANNELS, _SITES = Argument("channels"), Argument("sites")


def find_conflicts(config: ConfigKeys) -> Iterator[MessageLike]:
    """Yield a message for each conflict in `config` that can be detected without reading its files."""
    if not config.channels:
        yield from _find_scenario_conflicts(config)
    yield from _find_file_conflicts(config)
    yield from _find_geometry_conflicts(config)
    yield from _find_radio_conflicts(config)
    yield from _find_learner_conflicts(config)


def _find_scenario_conflicts(config: ConfigKeys) -> Iterator[MessageLike]:
    scenario = config.scenario
    for name, scenarios in SCENARIOS_BY_KEY.items():
        if scenario in scenarios:
            continue
        if getattr(config, name) != SCENARIOS[scenario].get(name, config.get_fields()[name].default):
            yield f"{name} has no meaning in the scenario {scenario}; it is for {', '.join(scenarios)}"
    if scenario in URBAN_SCENARIOS and config.carrier_hz < 5e8:
        yield f"carrier_hz must be at least 5e8 in {scenario}, as in TR 38.901; got {config.carrier_hz:g}"
    if scenario == "d2d" and config.inner_radius_m > min(config.pair_reach_m, config.side_m / 2):
        yield (
            f"inner_radius_m must be at most pair_reach_m, {config.pair_reach_m:g}, and half of side_m, "
            f"{config.side_m:g}; got {config.inner_radius_m:g}"
        )


def _find_file_conflicts(config: ConfigKeys) -> Iterator[MessageLike]:
    for name in ("axes", "unit", "variable", "reference_dbm", "missing"):
        if getattr(config, name) is not None and not config.channels:
            yield t"{name} describes a channel file; give that file with {_CHANNELS}"
    if config.held_out and not config.channels:
        yield t"held_out selects a part of a channel file; give that file with {_CHANNELS}"
    has_file = config.sites or config.channels
    if config.crs and not has_file:
        yield t"crs describes a site list; give that file with {_SITES}"
    if config.columns and not has_file:
        yield t"columns describes a table; give that file with {_SITES} or {_CHANNELS}"
    if config.missing is not None:
        try:
            float(config.missing)
        except ValueError:
            yield f"missing must be a number or nan; got {config.missing!r}"
    if not has_file:
        required_keys = ["cells", "p_max_dbm", "access", "association"]
        if config.snr_db is None:
            required_keys.append("noise_dbm")
        for name in required_keys:
            if getattr(config, name) is None:
                yield t"{name} may be none only with {_CHANNELS} or {_SITES}"


def _find_geometry_conflicts(config: ConfigKeys) -> Iterator[MessageLike]:
    user_count = (config.cells or 1) * config.users_per_cell
    is_square = config.access == "simultaneous" and config.bands == 1 and config.association == "cell"
    if is_square and user_count > MAX_LINKS:
        yield (
            t"cells × users_per_cell must be at most {MAX_LINKS} links; got {user_count}. "
            t"With {Argument('access', 'scheduled')} the limit is {MAX_USERS:,} users."
        )
    if user_count > MAX_USERS:
        yield f"cells × users_per_cell must be at most {MAX_USERS:,} users; got {user_count:,}"
    is_on_lattice = not config.sites and config.scenario in SCENARIOS_BY_KEY["site_distance_m"]
    if is_on_lattice and config.inner_radius_m >= config.site_distance_m / 2:
        yield (
            f"inner_radius_m must be less than half of site_distance_m, {config.site_distance_m:g}; "
            f"got {config.inner_radius_m:g}"
        )
    if config.small_inner_radius_m >= config.small_reach_m:
        yield (
            f"small_inner_radius_m must be less than small_reach_m, {config.small_reach_m:g}; "
            f"got {config.small_inner_radius_m:g}"
        )
    if config.sites and not config.channels and config.scenario == "hetnet":
        yield t"hetnet places its own stations; with {_SITES}, define the tiers by a power column"


def _find_radio_conflicts(config: ConfigKeys) -> Iterator[MessageLike]:
    if config.load_mbps is not None and config.bandwidth_hz is None and not config.channels:
        yield MISSING_BANDWIDTH_MESSAGE
    if config.load_mbps is not None and config.objective == "min-rate":
        yield "objective min-rate requires full buffers; with load_mbps, users run out of data"
    if config.access == "one-band" and config.bands == 1 and not config.channels:
        yield "access one-band selects one of several bands for each link; set bands above 1"
    if config.speed_kmh is not None and config.channels:
        yield t"speed_kmh applies only to simulated users; the users of {_CHANNELS} cannot move"
    if isinstance(config.speed_kmh, tuple) and config.speed_kmh[0] > config.speed_kmh[1]:
        yield f"speed_kmh must be one speed or [minimum, maximum]; got {list(config.speed_kmh)}"


def _find_learner_conflicts(config: ConfigKeys) -> Iterator[MessageLike]:
    if config.redraw and not config.episode_slots:
        yield "redraw requires episode_slots above 0"
    if config.algorithm == "ddpg" and config.credit != "team":
        yield "algorithm ddpg learns from the team reward; credit must be team"
    if config.mixture and not (config.shared_actor and config.credit == "counterfactual"):
        preset = Argument("preset", "cooperative")
        yield t"mixture requires shared_actor=true and credit=counterfactual; use {preset}"
    if config.inputs == ():
        yield "inputs must name at least one input"
    if len(config.hidden) > MAX_HIDDEN_LAYERS:
        yield f"hidden must list at most {MAX_HIDDEN_LAYERS} layers; got {len(config.hidden)}"
