"""The description of a network: its size, power limits, rate model, traffic and objective."""

from popa_tf.network.network import MeasurementConfig as MeasurementConfig
from popa_tf.network.network import Network as Network
from popa_tf.network.network import Purpose as Purpose
from popa_tf.network.objective import UserResults as UserResults
from popa_tf.network.rate_model import RateModel as RateModel
from popa_tf.network.traffic import Traffic as Traffic
from popa_tf.network.units import convert_dbm_to_watts as convert_dbm_to_watts
from popa_tf.network.units import convert_watts_to_dbm as convert_watts_to_dbm
