"""From a config to gains by slot, simulated or recorded. Start at `network_setup.create_network_setup`."""
