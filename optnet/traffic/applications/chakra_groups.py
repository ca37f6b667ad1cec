"""The process groups of a Chakra trace, and their members."""

import json
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from optnet.helpers.errors import InputError
from optnet.helpers.files.text import read_text
from optnet.traffic.applications.rank_files import name_of

Group = tuple[str, tuple[int, ...]]  # its name, and its members if the node lists them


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
        """Return the group that a node's attributes name, and record that this rank uses it.

        Sibling groups may bear one name, and differ only in their `pg_ranks`.
        """
        name = attributes.get(b"pg_name") or attributes.get(b"comm_group", "")
        if isinstance(name, bytes):
            name = name.decode(errors="replace")
        listed = attributes.get(b"pg_ranks")
        members: tuple[int, ...] = ()
        if isinstance(listed, bytes) and b"..." not in listed:
            members = tuple(map(int, re.findall(rb"\d{1,9}", listed)))
        group = str(name), members
        self._naming[group][rank] = None
        return group

    def members(self, group: Group) -> list[int]:
        """Return the ranks of a group. One with neither a name nor a list has all ranks."""
        name, listed = group
        if not (name or listed):
            return list(range(self._ranks))
        members = list(listed) or self._groups_in_file().get(name) or list(self._naming[group])
        source = "its pg_ranks" if listed else self._file
        if not set(self._naming[group]) <= set(members) <= set(range(self._ranks)):
            raise InputError(
                f"ranks {[*self._naming[group]]!s:.60} use the group '{name}', which {source} "
                f"gives as {members!s:.60}, of {self._ranks} ranks. Give the groups of this trace."
            )
        return list(dict.fromkeys(members))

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
