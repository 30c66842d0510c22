"""Reinforcement-learning environments on the Rust simulator. They need the extra `envs`, and no TensorFlow.

`definition.EnvDefinition` specifies the observation, the action and the reward.
"""

try:
    from popa_tf.envs.gymnasium_env import Env, VectorEnv
    from popa_tf.envs.pettingzoo_env import ParallelEnv
except ModuleNotFoundError as error:
    hint = "run pip install '.[envs]' in popa's checkout"
    raise ModuleNotFoundError(f"popa_tf.envs requires {error.name}: {hint}", name=error.name) from None

__all__ = ["Env", "ParallelEnv", "VectorEnv"]
