"""Read and write OpenSM's QoS policy, which gives each pair of ports its service level."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.helpers.files.text import read_text
from optnet.network.fabric import Fabric
from optnet.opensm.addresses import end_addresses
from optnet.opensm.formats.policy_syntax import DROPPED, Block, parse_policy
from optnet.routing.subnet.routing import Service, SubnetRouting
from optnet.routing.tables import SERVICE_LEVELS

_LIMITS = {"sl": (0, SERVICE_LEVELS - 1), "mtu-limit": (1, 5), "rate-limit": (2, 22)}
_ULP_SIDES = {
    "source-port-guid": ["source"],
    "target-port-guid": ["destination"],
    "source-target-port-guid": ["source", "destination"],
}


class Rule(NamedTuple):
    place: str
    sources: list[Block]  # none stands for all ports
    destinations: list[Block]
    level: int
    is_for_some_queries: bool  # those that name its service, class or partition
    is_ulp: bool = False

    def as_service(self, fabric: Fabric) -> Service:
        guids, hosts = end_addresses(fabric)["port_guid"], fabric.host_count
        sources, targets = (
            np.any([_members(group, guids, hosts) for group in side] or [guids >= 0], axis=0)
            for side in (self.sources, self.destinations)
        )
        return Service(sources, targets, self.level, self.place)


class PairLevels(NamedTuple):
    end_class: Array  # [end]
    levels: Array  # [source class, destination class]
    services: list[Service]  # levels that pairs have besides
    notes: list[str]


@dataclass(frozen=True)
class Policy:
    text: str
    default: Block
    rules: list[Rule]  # the first that matches wins

    @property
    def default_level(self) -> int:
        return _level(self.default)

    def on(self, fabric: Fabric) -> PairLevels:
        used = {id(one): one for rule in self.rules for one in rule.sources + rule.destinations}
        guids = end_addresses(fabric)["port_guid"]
        member = np.ones((len(used) + 1, len(guids)), bool)  # the last row holds all ports
        for row, group in enumerate(used.values()):
            member[row] = _members(group, guids, fabric.host_count)
        _, examples, end_class = np.unique(
            np.packbits(member, axis=0), axis=1, return_index=True, return_inverse=True
        )
        row_of, holds = {key: row for row, key in enumerate(used)}, member[:, examples]
        levels, services = np.full((len(examples),) * 2, self.default_level, np.uint8), []
        for rule in reversed(self.rules):
            if rule.is_for_some_queries:
                services.append(rule.as_service(fabric))
                continue
            sources, targets = (
                holds[[row_of[id(group)] for group in side] or [-1]].any(axis=0)
                for side in (rule.sources, rule.destinations)
            )
            levels[np.ix_(sources, targets)] = rule.level
        notes = []
        empty = np.asarray(~member[:-1, : fabric.host_count].any(axis=1))
        if (len(empty) and empty.all()) or not member.any(axis=1).all():
            notes.append(
                f"{empty.sum()} of the policy's {len(empty)} groups hold no host of this fabric. "
                "Is it another fabric's?"
            )
        return PairLevels(end_class, levels, services, notes)


def read_policy(path: Path) -> Policy:
    text = read_text(path, as_saved=True)
    blocks = parse_policy(str(path), text)
    for block in blocks["qos-level"] + blocks["qos-ulp"]:
        _check_limits(block)
    groups, levels = _by_name(blocks["port-group"]), _by_name(blocks["qos-level"])
    rules = [_rule(block, groups, levels) for block in blocks["qos-match-rule"]]
    defaults = [block for block in blocks["qos-ulp"] if block.fields["ulp"] == ["default"]]
    for block in blocks["qos-ulp"]:
        if block not in defaults:
            rules += _ulp_rules(block)
    if "default" not in levels and not defaults:
        raise InputError(f"{path}: no qos-level is named DEFAULT. {DROPPED}. Add one.")
    return Policy(text, levels.get("default") or defaults[-1], rules)


def _by_name(blocks: list[Block]) -> dict[str, Block]:
    """As in OpenSM, case is ignored, and of two with one name the first counts."""
    return {block.fields["name"][0].lower(): block for block in reversed(blocks)}


def _rule(block: Block, groups: dict[str, Block], levels: dict[str, Block]) -> Rule:
    def named(key: str, known: dict[str, Block]) -> list[Block]:
        for name in block.fields.get(key, ()):
            if name.lower() not in known:
                raise InputError(
                    f"{block.place}: '{name}' is not defined. {DROPPED}. Define it, or correct "
                    "the name."
                )
        return [known[name.lower()] for name in block.fields.get(key, ())]

    level = _level(named("qos-level-name", levels)[0])
    is_limited = bool(block.fields.keys() & {"qos-class", "service-id", "pkey"})
    return Rule(
        block.place, named("source", groups), named("destination", groups), level, is_limited
    )


def _ulp_rules(block: Block) -> list[Rule]:
    rule = Rule(block.place, [], [], _level(block), is_for_some_queries=True, is_ulp=True)
    for key, sides in _ULP_SIDES.items():
        if key in block.fields:
            group = [Block(block.place, {"port-guid": block.fields[key]})]
            rule = rule._replace(is_for_some_queries=False)
            return [
                rule._replace(sources=group)
                if side == "source"
                else rule._replace(destinations=group)
                for side in sides
            ]
    return [rule]


def _members(group: Block, guids: Array, hosts: int) -> Array:
    node_types = {word.upper() for word in group.fields.get("node-type", ())}
    if group.fields.keys() & {"port-name", "partition", "pkey"} or node_types & {"SELF", "ROUTER"}:
        raise InputError(f"{group.place}: cannot tell this group's ports. List them by port-guid.")
    member = np.full(len(guids), bool(node_types & {"ALL", "SWITCH"}))
    member[:hosts] = bool(node_types & {"ALL", "CA"})
    for span in group.fields.get("port-guid", ()):
        ends = [_number(end) for end in span.split("-")]
        member |= (min(ends) <= guids) & (guids <= max(ends))
    return member


def _level(block: Block) -> int:
    return _number(block.fields["sl"][0])


def _check_limits(block: Block) -> None:
    for key, (least, most) in _LIMITS.items():
        for text in block.fields.get(key, ()):
            if not least <= _number(text) <= most:
                raise InputError(f"{block.place}: '{key}' is {text}. Use {least} to {most}.")


def _number(text: str) -> int:
    """As C's strtoull reads it."""
    if octal := re.match("0[0-7]*(?![xX])", text):
        return min(int(octal[0], 8), 2**64 - 1)
    return min(int(text[:100], 0), 2**64 - 1)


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
