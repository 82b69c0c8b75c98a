"""Names the layer at which a wrong gradient begins.

The backward pass hands a fault on to every earlier layer, and the next step spreads it to all. So one step is scored.
"""

import itertools

from samestep.network.networks import Network
from samestep.reference.parity import LIMIT
from samestep.reference.scores import Score

_SWITCHES = 0.01  # of the worst tensor's score; a flipped switch may leave that much in a layer that is right


def first_layer_off(network: Network, one_step: Score) -> str:
    """Says which layer's gradient is the first to be off, in the order of the backward pass. Empty if none is."""
    limit = max(LIMIT, _SWITCHES * min(one_step.value, 1e30))
    scores = {
        name: [one_step.tensors[f"{name}.{tensor.name}"][1] for tensor in layer.tensors if tensor.trained]
        for name, layer in reversed(network.named_layers.items())
        if layer.type not in ("flatten", "residual", "gated", "concat", "unembedding")
    }
    off = [name for name, own in scores.items() if own and max(own) > limit]
    if not off:
        return ""
    before = list(itertools.takewhile(lambda name: name != off[0], scores))
    if right := [name for name in before if scores[name]]:
        between = before[before.index(right[-1]) + 1 :]
        passed = f", after passing {', '.join(between)}" if between else ""
        return f"going backward, the gradient is right at {right[-1]} and first off at {off[0]}{passed}"
    if len(off) == 1:
        return f"only the last layer, {off[0]}, has a wrong first step"
    return f"already the last layer, {off[0]}, has a wrong first step: look at the forward pass, loss and update"
