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
from optnet.opensm.formats.policy_syntax import DROPPED, PolicyBlock, parse_policy
from optnet.routing.subnet.routing import ExtraLevel, SubnetRouting
from optnet.routing.tables import SERVICE_LEVELS

_LIMITS = {"sl": (0, SERVICE_LEVELS - 1), "mtu-limit": (1, 5), "rate-limit": (2, 22)}
_ULP_SIDES = {
    "source-port-guid": ["source"],
    "target-port-guid": ["destination"],
    "source-target-port-guid": ["source", "destination"],
}


class UnknownMembers(InputError):
    """A group names its ports in a way that a dump of the fabric does not show."""

    place = ""  # the file and line of the group


class PolicyRule(NamedTuple):
    """A rule of a policy: it gives an SL to the paths from some groups of ports to others."""

    place: str
    sources: list[PolicyBlock]  # An empty list stands for all ports.
    destinations: list[PolicyBlock]
    level: int
    is_for_some_queries: bool  # those that name its service, class or partition
    is_ulp: bool = False  # whether it is a line of qos-ulps

    def as_extra_level(self, fabric: Fabric) -> ExtraLevel:
        """Return the ends of this fabric that the rule matches, with its SL."""
        guids, hosts = end_addresses(fabric)["port_guid"], fabric.host_count

        def ends_in(groups: list[PolicyBlock]) -> Array:
            if not groups:
                return np.ones(len(guids), bool)
            return np.any([_members(group, guids, hosts) for group in groups], axis=0)

        return ExtraLevel(ends_in(self.sources), ends_in(self.destinations), self.level, self.place)


class PairLevels(NamedTuple):
    """The SLs that a policy gives to the ends of a fabric, in classes that it treats alike."""

    end_class: Array  # [end]
    levels: Array  # [source class, destination class]
    extra_levels: list[ExtraLevel]  # SLs that pairs get for some queries only
    notes: list[str]


@dataclass(frozen=True)
class Policy:
    """A QoS policy: its text, its default level and its rules."""

    text: str
    default: PolicyBlock
    rules: list[PolicyRule]  # the first that matches wins

    @property
    def default_level(self) -> int:
        """The SL of the paths that no rule matches."""
        return _level(self.default)

    def levels_on(self, fabric: Fabric) -> PairLevels:
        """Apply the rules to a fabric, to find the SL of each pair of its ends."""
        used = {id(one): one for rule in self.rules for one in rule.sources + rule.destinations}
        guids = end_addresses(fabric)["port_guid"]
        member = np.ones((len(used) + 1, len(guids)), bool)  # the last row holds all ports
        for row, group in enumerate(used.values()):
            member[row] = _members(group, guids, fabric.host_count)
        _, examples, end_class = np.unique(
            np.packbits(member, axis=0), axis=1, return_index=True, return_inverse=True
        )
        row_of = {key: row for row, key in enumerate(used)}
        holds = member[:, examples]  # [group, class]
        levels = np.full((len(examples), len(examples)), self.default_level, np.uint8)
        extra_levels = []
        for rule in reversed(self.rules):
            if rule.is_for_some_queries:
                extra_levels.append(rule.as_extra_level(fabric))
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
        return PairLevels(end_class, levels, extra_levels, notes)


def read_policy(path: Path) -> Policy:
    """Read a policy file. One that OpenSM would drop is refused, with the line at fault."""
    text = read_text(path, as_saved=True)
    blocks = parse_policy(str(path), text)
    for block in blocks["qos-level"] + blocks["qos-ulp"]:
        _check_limits(block)
    groups, levels = _by_name(blocks["port-group"]), _by_name(blocks["qos-level"])
    rules = [_match_rule(block, groups, levels) for block in blocks["qos-match-rule"]]
    defaults = [block for block in blocks["qos-ulp"] if block.fields["ulp"] == ["default"]]
    for block in blocks["qos-ulp"]:
        if block not in defaults:
            rules += _ulp_rules(block)
    if "default" not in levels and not defaults:
        raise InputError(f"{path}: no qos-level is named DEFAULT. {DROPPED}. Add one.")
    return Policy(text, levels.get("default") or defaults[-1], rules)


def _by_name(blocks: list[PolicyBlock]) -> dict[str, PolicyBlock]:
    """Index blocks by name. As in OpenSM, case is ignored, and the first of a name counts."""
    return {block.fields["name"][0].lower(): block for block in reversed(blocks)}


def _match_rule(
    block: PolicyBlock, groups: dict[str, PolicyBlock], levels: dict[str, PolicyBlock]
) -> PolicyRule:
    """Turn a qos-match-rule block into a rule, looking up the groups and level that it names."""

    def named(key: str, known: dict[str, PolicyBlock]) -> list[PolicyBlock]:
        """The blocks that the rule's `key` names. An unknown name is refused."""
        for name in block.fields.get(key, ()):
            if name.lower() not in known:
                raise InputError(
                    f"{block.place}: '{name}' is not defined. {DROPPED}. Define it, or correct "
                    "the name."
                )
        return [known[name.lower()] for name in block.fields.get(key, ())]

    level = _level(named("qos-level-name", levels)[0])
    is_limited = bool(block.fields.keys() & {"qos-class", "service-id", "pkey"})
    return PolicyRule(
        block.place, named("source", groups), named("destination", groups), level, is_limited
    )


def _ulp_rules(block: PolicyBlock) -> list[PolicyRule]:
    """Turn a line of qos-ulps into rules: one for each side on which it matches port GUIDs.

    A line that names no ports gives one rule, which holds only for the queries of its protocol.
    """
    rule = PolicyRule(block.place, [], [], _level(block), is_for_some_queries=True, is_ulp=True)
    for key, sides in _ULP_SIDES.items():
        if key in block.fields:
            group = [PolicyBlock(block.place, {"port-guid": block.fields[key]})]
            rule = rule._replace(is_for_some_queries=False)
            return [
                rule._replace(sources=group)
                if side == "source"
                else rule._replace(destinations=group)
                for side in sides
            ]
    return [rule]


def _members(group: PolicyBlock, guids: Array, hosts: int) -> Array:
    """Return a mask of the ends that a group holds. The first `hosts` of `guids` are hosts'."""
    node_types = {word.upper() for word in group.fields.get("node-type", ())}
    if group.fields.keys() & {"port-name", "partition", "pkey"} or node_types & {"SELF", "ROUTER"}:
        error = UnknownMembers(
            f"{group.place}: cannot tell this group's ports. List them by port-guid."
        )
        error.place = group.place
        raise error
    member = np.full(len(guids), bool(node_types & {"ALL", "SWITCH"}))
    member[:hosts] = bool(node_types & {"ALL", "CA"})
    for span in group.fields.get("port-guid", ()):
        ends = [_number(end) for end in span.split("-")]
        member |= (min(ends) <= guids) & (guids <= max(ends))
    return member


def _level(block: PolicyBlock) -> int:
    """The SL that a qos-level block, or a line of qos-ulps, sets."""
    return _number(block.fields["sl"][0])


def _check_limits(block: PolicyBlock) -> None:
    """Refuse a block whose SL, MTU limit or rate limit is out of range."""
    for key, (least, most) in _LIMITS.items():
        for text in block.fields.get(key, ()):
            if not least <= _number(text) <= most:
                raise InputError(f"{block.place}: '{key}' is {text}. Use {least} to {most}.")


def _number(text: str) -> int:
    """Read a decimal, octal or hex number as C's strtoull does."""
    if octal := re.match("0[0-7]*(?![xX])", text):
        return min(int(octal[0], 8), 2**64 - 1)
    return min(int(text[:100], 0), 2**64 - 1)


WORDS_PER_LINE = 64
_INHERITED = ("mtu-limit", "rate-limit", "packet-life")


def write_policy(subnet: SubnetRouting, file: IO[str], site: Policy | None = None) -> None:
    """Write the policy that gives each pair of a subnet's ends its SL.

    It has a group for ports that are treated alike, and a rule for each source group and SL. A
    site's policy comes first, so its rules win, and its default level lends ours its limits.
    """
    group_of, levels = _groups_and_levels(subnet)
    prefix = "optnet" if site else ""  # It keeps our names apart from the site's.
    limits = [
        f"{key}: {site.default.fields[key][0]}\n"
        for key in _INHERITED
        if site and key in site.default.fields
    ]
    defined = np.union1d(levels, [0])
    if site:
        file.write(site.text + "\n")
        defined = defined[1:]  # The site's policy has the level DEFAULT already.
    if levels.any():
        guids = end_addresses(subnet.fabric)["port_guid"]
        file.write("port-groups\n")
        for group in range(len(levels)):
            members = [f"0x{guid:016x}" for guid in guids[group_of == group]]
            lines = "".join(f"port-guid: {line}\n" for line in _comma_lines(members))
            file.write(f"port-group\nname: {prefix}g{group}\n{lines}end-port-group\n")
        file.write("end-port-groups\n")
    if not defined.size:  # OpenSM drops a policy that has an empty section.
        return
    file.write("qos-levels\n")
    for level in defined:
        name = f"{prefix}sl{level}" if level else "DEFAULT"
        file.write(f"qos-level\nname: {name}\nsl: {level}\n{''.join(limits)}end-qos-level\n")
    file.write("end-qos-levels\n")
    if not levels.any():
        return
    file.write("qos-match-rules\n")
    for group, row in enumerate(levels):
        for level in np.unique(row[row > 0]):
            targets = _comma_lines(
                [f"{prefix}g{target}" for target in np.flatnonzero(row == level)]
            )
            file.writelines(
                f"qos-match-rule\nsource: {prefix}g{group}\ndestination: {line}\n"
                f"qos-level-name: {prefix}sl{level}\nend-qos-match-rule\n"
                for line in targets
            )
    file.write("end-qos-match-rules\n")


def _groups_and_levels(subnet: SubnetRouting) -> tuple[Array, Array]:
    """Put ends that are treated alike into groups.

    Return each end's group, and the SL for each [source group, destination group].
    """
    rule = subnet.lane_rule
    classes, class_of = np.unique(
        [rule.source_class, rule.target_class], axis=1, return_inverse=True
    )
    levels = rule.levels[np.ix_(*classes)]
    _, examples, group_of = np.unique(
        np.hstack([levels, levels.T]), axis=0, return_index=True, return_inverse=True
    )
    return group_of[class_of], levels[np.ix_(examples, examples)]


def _comma_lines(words: Sequence[str]) -> Iterator[str]:
    """Join words with commas, into lines of at most WORDS_PER_LINE."""
    return (",".join(words[n : n + WORDS_PER_LINE]) for n in range(0, len(words), WORDS_PER_LINE))
