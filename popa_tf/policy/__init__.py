"""Trained policies: their observations, inference and file format. This package does not load TensorFlow."""

from popa_tf.policy.conditions import OutsideTrainingWarning
from popa_tf.policy.policy import PRETRAINED, Policy, load_pretrained_policy
from popa_tf.policy.session import Session

__all__ = ["PRETRAINED", "OutsideTrainingWarning", "Policy", "Session", "load_pretrained_policy"]
