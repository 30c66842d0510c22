"""The registry of the built-in schemes that need no training."""

from popa_tf.schemes.fixed_plans import CellPlan, StaticPlan
from popa_tf.schemes.open_loop import OPEN_LOOP_SCHEMES
from popa_tf.schemes.optimisers import OPTIMISER_SCHEMES
from popa_tf.schemes.scheduled import FullPowerScheduler
from popa_tf.schemes.scheme import Scheme

_SCHEDULERS = FullPowerScheduler(), CellPlan(), StaticPlan()
_SCHEMES: list[Scheme] = [*OPEN_LOOP_SCHEMES, *_SCHEDULERS, *OPTIMISER_SCHEMES]
BASELINES = {scheme.name: scheme for scheme in _SCHEMES}
