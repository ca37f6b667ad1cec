"""The process groups of a Chakra trace, and their members."""

import json
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.helpers.files.text import read_text
from optnet.traffic.applications.rank_files import name_of

Group = tuple[str, tuple[int, ...]]  # its name, and its members if the node lists them


def group_named_by(attributes: dict[bytes, Any]) -> Group:
    """Return the group that a node's attributes name.

    Sibling groups may bear one name, and differ only in their `pg_ranks`.
    """
    name = attributes.get(b"pg_name") or attributes.get(b"comm_group", "")
    if isinstance(name, bytes):
        name = name.decode(errors="replace")
    listed = attributes.get(b"pg_ranks")
    members: tuple[int, ...] = ()
    if isinstance(listed, bytes) and b"..." not in listed:
        members = tuple(map(int, re.findall(rb"\d{1,9}", listed)))
    return str(name), members


class ProcessGroups:
    """Keeps track of a trace's process groups, and finds their members.

    The members are those that the node lists, or else those in a JSON file beside the trace, or
    else the ranks that name the group.
    """

    def __init__(self, first_file: Path, ranks: int) -> None:
        self._ranks = ranks
        self._listed: dict[str, list[int]] = {}
        self._naming: dict[Group, dict[int, None]] = defaultdict(dict)
        names = f"{name_of(first_file)}.json", "comm_group.json", "comm_groups.json"
        self._file = next(filter(Path.is_file, map(first_file.with_name, names)), None)

    def group_of(self, attributes: dict[bytes, Any], rank: int) -> Group:
        """Return the group that a node's attributes name, and record that this rank uses it."""
        group = group_named_by(attributes)
        self._naming[group][rank] = None
        return group

    def members(self, group: Group) -> list[int]:
        """Return the ranks of a group, and refuse a list of them that does not fit the trace."""
        name, listed = group
        members = self._as_given(group)
        source = "its pg_ranks" if listed else self._file
        if not set(self._naming[group]) <= set(members) <= set(range(self._ranks)):
            raise InputError(
                f"ranks {[*self._naming[group]]!s:.60} use the group '{name}', which {source} "
                f"gives as {members!s:.60}, of {self._ranks} ranks. Give the groups of this trace."
            )
        return list(dict.fromkeys(members))

    def known_members(self, group: Group) -> Array:
        """Return those ranks of the trace that are known to be in a group, which may be none."""
        return np.array([rank for rank in self._as_given(group) if 0 <= rank < self._ranks], int)

    def _as_given(self, group: Group) -> list[int]:
        """Return a group's ranks, unchecked. One with neither a name nor a list has all ranks."""
        name, listed = group
        if not (name or listed):
            return list(range(self._ranks))
        return list(listed) or self._groups_in_file().get(name) or list(self._naming[group])

    def _groups_in_file(self) -> dict[str, list[int]]:
        """Return the members by group name from the JSON file beside the trace, if any."""
        if self._file and not self._listed:
            try:
                content = json.loads(read_text(self._file))
                self._listed = {name: list(map(int, ranks)) for name, ranks in content.items()}
            except (ValueError, TypeError, AttributeError, RecursionError):
                raise InputError(
                    f'{self._file}: this is no list of groups. Write it like {{"1": [0, 1]}}, or '
                    "move it away."
                ) from None
        return self._listed
