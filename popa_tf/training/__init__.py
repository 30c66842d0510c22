"""Training: the controller collects rollouts from the stations, updates a learner and validates it."""
