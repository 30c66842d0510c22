"""Simulated networks: station placement, drops of users, mobility, and the Gaussian channel."""

from popa_tf.sources.simulated.drops import ScenarioDrops, create_scenario_drops
from popa_tf.sources.simulated.gaussian import GaussianSource
from popa_tf.sources.simulated.mobility import MobilitySource

__all__ = ["GaussianSource", "MobilitySource", "ScenarioDrops", "create_scenario_drops"]
