"""OpenSM's QoS policy file, which gives each pair of ports its service level."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import numpy as np

from optnet.compiled import Array
from optnet.errors import InputError, suggest
from optnet.files.text import read_text
from optnet.network.fabric import Fabric
from optnet.routing.routed import RoutedFabric

SERVICE_LEVELS = 16
WORDS_PER_LINE = 32

_KEYS = {
    "port-group": ("name", "use", "port-guid", "port-name", "node-type", "partition", "pkey"),
    "qos-level": (
        "name",
        "use",
        "sl",
        "mtu-limit",
        "rate-limit",
        "packet-life",
        "path-bits",
        "pkey",
    ),
    "qos-match-rule": (
        *("use", "source", "destination", "qos-level-name"),
        *("qos-class", "service-id", "pkey"),
    ),
}
_SECTIONS = ("port-groups", "qos-levels", "qos-match-rules")
_UNREAD_SECTIONS = ("qos-setup", "qos-ulps")


def write_policy(design: RoutedFabric, file: IO[str]) -> None:
    """A group for hosts that are treated alike, and a rule for each source group and level."""
    rule, guids = design.routing.lane_rule, design.fabric.host_addresses["port_guid"]
    levels = ["qos-levels"]
    for level in range(int(rule.levels.max()) + 1):
        levels += ["qos-level", f"name: {_level_name(level)}", f"sl: {level}", "end-qos-level"]
    levels.append("end-qos-levels")
    if not rule.levels.any():
        file.write("\n".join(levels) + "\n")
        return
    pair_levels = rule.pair_levels()
    _, examples, group_of = np.unique(
        np.hstack([pair_levels, pair_levels.T]), axis=0, return_index=True, return_inverse=True
    )
    file.write("port-groups\n")
    for group in range(len(examples)):
        members = [f"0x{guid:016x}" for guid in guids[group_of == group]]
        lines = "".join(f"port-guid: {line}\n" for line in _lines(members))
        file.write(f"port-group\nname: g{group}\n{lines}end-port-group\n")
    file.write("\n".join(["end-port-groups", *levels, "qos-match-rules"]) + "\n")
    for group, row in enumerate(pair_levels[np.ix_(examples, examples)]):
        for level in np.unique(row[row > 0]):
            for targets in _lines([f"g{target}" for target in np.flatnonzero(row == level)]):
                file.write(
                    f"qos-match-rule\nsource: g{group}\ndestination: {targets}\n"
                    f"qos-level-name: {_level_name(level)}\nend-qos-match-rule\n"
                )
    file.write("end-qos-match-rules\n")


def _level_name(level: int) -> str:
    return f"sl{level}" if level else "DEFAULT"


def _lines(words: Sequence[str]) -> Iterator[str]:
    return (", ".join(words[n : n + WORDS_PER_LINE]) for n in range(0, len(words), WORDS_PER_LINE))


@dataclass
class _Block:
    place: str
    fields: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def only(self, key: str) -> str:
        if len(self.fields[key]) != 1:
            raise InputError(f"{self.place}: this block needs exactly one '{key}:'. Correct that.")
        return self.fields[key][0]


def read_policy(path: Path, fabric: Fabric) -> tuple[Array, list[str]]:
    """[source, destination] -> level, and notes on the file. The first matching rule wins."""
    blocks, notes = _read_blocks(path)
    groups = {block.only("name"): _members(block, fabric) for block in blocks["port-group"]}
    if empty := [name for name, members in groups.items() if not len(members)]:
        notes.append(
            f"{len(empty)} of the policy's {len(groups)} groups, such as '{empty[0]}', hold no "
            "host of this fabric. Is it another fabric's?"
        )
    levels = {block.only("name"): _service_level(block) for block in blocks["qos-level"]}
    if "DEFAULT" not in levels:
        raise InputError(f"{path}: no qos-level is named DEFAULT, which OpenSM requires. Add one.")
    chosen = np.full((fabric.host_count,) * 2, levels["DEFAULT"], np.uint8)
    for rule in reversed(blocks["qos-match-rule"]):
        if rule.fields.keys() & {"qos-class", "service-id", "pkey"}:
            notes.append(
                f"{rule.place}: a rule for some services or partitions only is not checked."
            )
            continue
        for name, known in [(rule.only("qos-level-name"), levels.keys())] + [
            (name, groups.keys()) for name in rule.fields["source"] + rule.fields["destination"]
        ]:
            if name not in known:
                raise InputError(
                    f"{rule.place}: '{name}' is not defined. Define it, or correct the name."
                )
        sources, targets = (
            np.concatenate([groups[name] for name in rule.fields[side]] or [np.arange(len(chosen))])
            for side in ("source", "destination")
        )
        chosen[np.ix_(sources, targets)] = levels[rule.only("qos-level-name")]
    return chosen, notes


def _read_blocks(path: Path) -> tuple[dict[str, list[_Block]], list[str]]:
    blocks: dict[str, list[_Block]] = {kind: [] for kind in _KEYS}
    notes, opened = [], list[str]()
    for number, raw in enumerate(read_text(path).split("\n"), 1):
        place = f"{path}, line {number}"
        inside = opened[-1] if opened else ""
        key, _, value = map(str.strip, raw.partition("#")[0].partition(":"))
        openers = (
            [inside[:-1]] if inside in _SECTIONS else [] if inside else _SECTIONS + _UNREAD_SECTIONS
        )
        if inside and key == f"end-{inside}":
            opened.pop()
        elif not key or inside in _UNREAD_SECTIONS:
            continue
        elif key in openers:
            opened.append(key)
            if key in blocks:
                blocks[key].append(_Block(place))
            elif key == "qos-ulps":
                notes.append(f"{place}: the levels that qos-ulps gives are not checked.")
        elif key in _KEYS.get(inside, ()):
            words = (word.strip().strip('"') for word in value.split(","))
            blocks[inside][-1].fields[key] += filter(None, words)
        else:
            expected = [*openers, *_KEYS.get(inside, ()), f"end-{inside}"] if inside else openers
            raise InputError(
                f"{place}: '{key}' cannot stand here, and OpenSM would drop the whole policy. "
                f"{suggest(key, expected)}"
            )
    if opened:
        raise InputError(f"{path}: 'end-{opened[-1]}' is missing. The file seems cut off.")
    return blocks, notes


def _members(group: _Block, fabric: Fabric) -> Array:
    node_types = {word.upper() for word in group.fields["node-type"]}
    if group.fields.keys() & {"port-name", "partition", "pkey"} or node_types & {"SELF", "ROUTER"}:
        raise InputError(f"{group.place}: cannot tell this group's ports. List them by port-guid.")
    guids = fabric.host_addresses["port_guid"]
    member = np.full(len(guids), bool(node_types & {"ALL", "CA"}))
    for span in group.fields["port-guid"]:
        ends = [_number(end.strip(), group.place) for end in span.split("-")]
        member |= (min(ends) <= guids) & (guids <= max(ends))
    return np.flatnonzero(member)


def _service_level(level: _Block) -> int:
    value = _number(level.only("sl"), level.place) if "sl" in level.fields else 0
    if value >= SERVICE_LEVELS:
        raise InputError(f"{level.place}: there is no SL {value}. Use 0 to {SERVICE_LEVELS - 1}.")
    return value


def _number(text: str, place: str) -> int:
    if not re.fullmatch("0[xX][0-9a-fA-F]{1,16}|[1-9][0-9]{0,18}|0", text):
        raise InputError(
            f"{place}: cannot read '{text}'. Write a number like 3 or 0x2c9030004e939."
        )
    return int(text, 0)
