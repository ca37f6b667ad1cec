"""Small clusters with names and speeds, and slow, obvious versions of their figures."""

from collections import Counter
from itertools import count
from pathlib import Path

from hypothesis import strategies as st

from optnet import load_fabric
from optnet.network.cabling import cable
from optnet.network.nodes import ranked_hosts
from tests.support import walk


def write_tree(path, leaves, spines, hosts, speeds=None, missing=(), name=None):
    """Two levels as a dump. `speeds` and `missing` go by (leaf, spine); other links are 4xHDR."""
    name = name or (lambda leaf, n: f"node{leaf * hosts + n + 1:02} HCA-1")
    lids, text = count(1), []
    switch_lids = [next(lids) for _ in range(leaves + spines)]
    cables = [(a, b) for a in range(leaves) for b in range(spines) if (a, b) not in missing]

    def link(port, switch, far_port, pair):
        speed = (speeds or {}).get(pair, "4xHDR")
        return (
            f'[{port}] "S-{0x200 + switch:016x}"[{far_port}] # "s{switch}" lid {switch + 1} {speed}'
        )

    adapters = []
    for switch, lid in enumerate(switch_lids):
        text += [
            "",
            f'Switch 64 "S-{0x200 + switch:016x}" # "s{switch}" base port 0 lid {lid} lmc 0',
        ]
        for n in range(hosts if switch < leaves else 0):
            guid, own, label = 0x1000 + 4 * (switch * hosts + n), next(lids), name(switch, n)
            text.append(f'[{n + 1}] "H-{guid:016x}"[1]({guid + 1:x}) # "{label}" lid {own} 4xHDR')
            adapters += [
                "",
                f'Ca 1 "H-{guid:016x}" # "{label}"',
                f'[1]({guid + 1:x}) "S-{0x200 + switch:016x}"[{n + 1}] # lid {own} lmc 0 '
                f'"s{switch}" lid {lid} 4xHDR',
            ]
        for a, b in cables:
            if switch == a:
                text.append(link(hosts + b + 1, leaves + b, a + 1, (a, b)))
            elif switch == leaves + b:
                text.append(link(a + 1, a, hosts + b + 1, (a, b)))
    Path(path).write_text("\n".join([*text, *adapters, ""]))
    return load_fabric(path)


@st.composite
def worn_trees(draw):
    """With parallel and missing cables, hosts on spines, and leaves with no spine in common."""
    leaves, spines = draw(st.integers(3, 5)), draw(st.integers(2, 4))
    edges = [(0, leaves + spine) for spine in range(spines)]
    for leaf in range(1, leaves):
        above = draw(st.lists(st.integers(0, spines - 1), min_size=1, max_size=4))
        edges += [(leaf, leaves + spine) for spine in above]
    hosts = [draw(st.integers(3, 4)) for _ in range(leaves)]
    return cable("worn", hosts + [draw(st.integers(0, 1)) for _ in range(spines)], edges)


def shift_phases(hosts):
    return [list(zip(hosts, hosts[n:] + hosts[:n], strict=True)) for n in range(1, len(hosts))]


def walked_slowdown(design, phases):
    """For hosts of one rate, of which each sends and takes one flow a phase."""
    fabric, total = design.fabric, 0
    for flows in phases:
        links = Counter(hop[:2] for pair in flows for hop in walk(design, *pair))
        rates = (fabric.channel_rates[fabric.channels.at[link]] for link in links)
        total += max([1, *(n / rate for n, rate in zip(links.values(), rates, strict=True))])
    return total / len(phases)


def nccl_order(ranks):
    """The distances at which NCCL sends."""
    power = 1 << (ranks - 1).bit_length()
    distances = (n * (n + 1) // 2 % power for n in range(power))
    return [distance for distance in distances if 0 < distance < ranks]


def walked_all_to_all(design, window):
    """The slowdown of all shifts in NCCL's order, so many at once, on links of one rate."""
    hosts = ranked_hosts(design.fabric).tolist()
    shifts = shift_phases(hosts)
    order, total = nccl_order(len(hosts)), 0
    for first in range(0, len(order), window):
        together = [shifts[distance - 1] for distance in order[first : first + window]]
        hops = (hop for flows in together for pair in flows for hop in walk(design, *pair))
        total += max([len(together), *Counter(hop[:2] for hop in hops).values()])
    return total / len(order)
