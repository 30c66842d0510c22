"""Presets: the values in which each training recipe differs from the paper's."""

from typing import Any

_COUNTERFACTUAL = {
    "credit": "counterfactual",
    "follow": "latest",
    "tau": 1.0,
    "updates": 1500,
    "rollout_slots": 1,
    "episode_slots": 200,
    "actor_steps": 2,
    "actor_lr": 2e-3,
    "cosine_decay": True,
    "max_grad_norm": 1.0,
    "spread": "deviation",
    "min_deviation": 0.01,
    "input_scale": 1.0,
    "initial_action": 0.7,
    "power_decades": 4.0,
    "validate_every": 50,
}
_SHARED = _COUNTERFACTUAL | {
    "shared_actor": True,
    "scale_free": True,
    "redraw": True,
    "streams": None,
    "validation_drops": 64,
}

PRESETS: dict[str, dict[str, Any]] = {
    "paper": {},
    "ddpg": {"algorithm": "ddpg"},
    "site": _COUNTERFACTUAL | {"streams": 32, "updates": 1000, "actor_lr": 1e-3, "plan_share": 0.4},
    "shared": _SHARED | {"actor_lr": 4e-3},
    "cooperative": _SHARED
    | {
        "observation": "reports",
        "turns": 4,
        "passes": 2,
        "updates": 4000,
        "batch_rows": 2048,
        "actor_lr": 3e-3,
        "entropy_bonus": 0.05,
        "validate_every": 200,
    },
}
