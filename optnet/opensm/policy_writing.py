"""Write the QoS policy that gives each pair of ports its service level."""

from collections.abc import Iterator, Sequence
from typing import IO

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.opensm.addresses import end_addresses
from optnet.opensm.policy import Policy
from optnet.routing.subnet.routing import SubnetRouting

WORDS_PER_LINE = 64
_INHERITED = ("mtu-limit", "rate-limit", "packet-life")


def write_policy(subnet: SubnetRouting, file: IO[str], site: Policy | None = None) -> None:
    """A group for ports that are treated alike, and a rule for each source group and level.

    A site's policy comes first, so its rules win, and its default level lends ours its limits.
    """
    group_of, levels = _groups(subnet)
    own = "optnet" if site else ""  # keeps our names apart from the site's
    limits = [
        f"{key}: {site.default.fields[key][0]}\n"
        for key in _INHERITED
        if site and key in site.default.fields
    ]
    if site:
        file.write(site.text + "\n")
    if levels.any():
        guids = end_addresses(subnet.fabric)["port_guid"]
        file.write("port-groups\n")
        for group in range(len(levels)):
            members = [f"0x{guid:016x}" for guid in guids[group_of == group]]
            lines = "".join(f"port-guid: {line}\n" for line in _lines(members))
            file.write(f"port-group\nname: {own}g{group}\n{lines}end-port-group\n")
        file.write("end-port-groups\n")
    file.write("qos-levels\n")
    for level in np.union1d(levels, [0])[1 if site else 0 :]:
        name = f"{own}sl{level}" if level else "DEFAULT"
        file.write(f"qos-level\nname: {name}\nsl: {level}\n{''.join(limits)}end-qos-level\n")
    file.write("end-qos-levels\n")
    if not levels.any():
        return
    file.write("qos-match-rules\n")
    for group, row in enumerate(levels):
        for level in np.unique(row[row > 0]):
            targets = _lines([f"{own}g{target}" for target in np.flatnonzero(row == level)])
            file.writelines(
                f"qos-match-rule\nsource: {own}g{group}\ndestination: {line}\n"
                f"qos-level-name: {own}sl{level}\nend-qos-match-rule\n"
                for line in targets
            )
    file.write("end-qos-match-rules\n")


def _groups(subnet: SubnetRouting) -> tuple[Array, Array]:
    """[end] -> its group, and [source group, destination group] -> level"""
    rule = subnet.lane_rule
    classes, class_of = np.unique(
        [rule.source_class, rule.target_class], axis=1, return_inverse=True
    )
    levels = rule.levels[np.ix_(*classes)]
    _, examples, group_of = np.unique(
        np.hstack([levels, levels.T]), axis=0, return_index=True, return_inverse=True
    )
    return group_of[class_of], levels[np.ix_(examples, examples)]


def _lines(words: Sequence[str]) -> Iterator[str]:
    return (",".join(words[n : n + WORDS_PER_LINE]) for n in range(0, len(words), WORDS_PER_LINE))
