"""The first release's names for what `samestep.network` holds."""

from samestep.network.built_in import BUILT_IN
from samestep.network.layers import Layer
from samestep.network.networks import Network, NetworkSpec, resolve
from samestep.network.optimizers import MOMENTUM

__all__ = ["BUILT_IN", "MOMENTUM", "Layer", "Network", "NetworkSpec", "resolve"]
