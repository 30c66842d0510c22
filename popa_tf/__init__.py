"""Learned power control for wireless networks. Only training and export to LiteRT load TensorFlow."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from popa_tf.config import Config as Config
    from popa_tf.deploy.export import export as export
    from popa_tf.errors import PopaError as PopaError
    from popa_tf.evaluation.compare import compare as compare
    from popa_tf.evaluation.comparison import Comparison as Comparison
    from popa_tf.policy import OutsideTrainingWarning as OutsideTrainingWarning
    from popa_tf.policy import Policy as Policy
    from popa_tf.runs.run import Run as Run
    from popa_tf.runs.run import load_policy as load_policy
    from popa_tf.schemes.user_scheme import View as View
    from popa_tf.schemes.user_scheme import scheme as scheme
    from popa_tf.sources.simulate import simulate as simulate
    from popa_tf.studies.reproduce import reproduce as reproduce
    from popa_tf.studies.sweep import sweep as sweep
    from popa_tf.training.trainer import train as train

# Public names are imported on first use, so that each command imports only what it needs.
_MODULE_BY_NAME = {
    "Comparison": "evaluation.comparison",
    "Config": "config",
    "OutsideTrainingWarning": "policy",
    "Policy": "policy",
    "PopaError": "errors",
    "Run": "runs.run",
    "View": "schemes.user_scheme",
    "compare": "evaluation.compare",
    "export": "deploy.export",
    "load_policy": "runs.run",
    "reproduce": "studies.reproduce",
    "scheme": "schemes.user_scheme",
    "simulate": "sources.simulate",
    "sweep": "studies.sweep",
    "train": "training.trainer",
}
__all__ = list(_MODULE_BY_NAME)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'popa_tf' has no attribute {name!r}")
    return getattr(import_module(f"popa_tf.{_MODULE_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return __all__
