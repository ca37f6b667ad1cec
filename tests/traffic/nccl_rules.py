"""An independent count of what NCCL sends between adapters, one rank and one channel at a time.

A GPU is a pair of its node and its rail, and has the adapter of that rail beside it. A count maps
a pair of GPUs in different nodes to the bytes between their adapters.
"""

from collections import Counter


def gpus_of(fabric):
    """Each host's node and rail, read from its name alone."""
    names = (name.split() for name in fabric.host_names)
    return [(node, int(adapter.rpartition("_")[2])) for node, adapter in names]


def _rails_by_node(group):
    rails = {}
    for node, rail in group:
        rails.setdefault(node, set()).add(rail)
    return {node: sorted(its) for node, its in rails.items()}


def _channels(group):
    """For each channel, the adapter that it uses in each node."""
    rails = _rails_by_node(group)
    count = min(map(len, rails.values()))
    return [[(node, its[channel]) for node, its in rails.items()] for channel in range(count)]


def ring(group, size, passes=2):
    count, channels = Counter(), _channels(group)
    for adapters in channels:
        for here, there in zip(adapters, adapters[1:] + adapters[:1], strict=True):
            if here != there:
                count[here, there] += passes * (len(group) - 1) * size / len(group) / len(channels)
    return count


def _parents(first, last, parent, found):
    """Number a binary tree in order, with the multiple of the highest power of two on top."""
    if first <= last:
        top = max(range(first, last + 1), key=lambda number: number & -number)
        found[top] = parent
        _parents(first, top - 1, top, found)
        _parents(top + 1, last, top, found)
    return found


def tree(group, size):
    count, channels = Counter(), _channels(group)
    for adapters in channels:
        second = adapters[1:] + adapters[:1] if len(adapters) % 2 else adapters[::-1]
        for order in (adapters, second):
            for child, parent in _parents(1, len(order) - 1, 0, {}).items():
                count[order[child], order[parent]] += size / 2 / len(channels)
                count[order[parent], order[child]] += size / 2 / len(channels)
    return count


def send(group, sender, receiver, size):
    if sender[0] == receiver[0]:
        return Counter()
    on_rail = sender[0], receiver[1]
    return Counter({(on_rail if on_rail in group else sender, receiver): size})


def all_to_all(group, size):
    return sum((send(group, one, other, size) for one in group for other in group), Counter())


def training(gpus, tensor, data, stages, experts, skew, microbatches, parameters, layers, tokens):
    def gpu(t, d, p):
        return gpus[t + tensor * (d + data * p)]

    count = Counter()
    activations = 2 * tokens * (parameters / 12 / layers) ** 0.5
    gradients = 2 * parameters / tensor / stages
    of_experts = 2 / 3 if experts > 1 else 0
    layer_passes = 2 * microbatches * layers / stages
    weights = [(k + 1) ** -skew for k in range(experts)]
    for p in range(stages):
        for d in range(data):
            count += ring([gpu(t, d, p) for t in range(tensor)], 2 * layer_passes * activations)
        for t in range(tensor):
            copies = [gpu(t, d, p) for d in range(data)]
            count += ring(copies, gradients * (1 - of_experts))
            for expert in range(experts):
                count += ring(copies[expert::experts], gradients * of_experts)
            for first in range(0, data, experts):
                group = copies[first : first + experts]
                for owner in group:
                    for expert, weight in zip(group, weights, strict=True):
                        size = layer_passes * 2 * activations / tensor * weight / sum(weights)
                        count += send(group, owner, expert, size) + send(group, expert, owner, size)
    for t in range(tensor):
        for d in range(data):
            group = [gpu(t, d, p) for p in range(stages)]
            for p in range(stages - 1):
                size = microbatches * activations / tensor
                count += send(group, group[p], group[p + 1], size)
                count += send(group, group[p + 1], group[p], size)
    return count
