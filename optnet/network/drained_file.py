"""Read the file that lists drained parts: on each line a switch, and optionally one port."""

import re
from pathlib import Path
from typing import NamedTuple

from optnet.helpers.errors import InputError
from optnet.helpers.files.text import read_text
from optnet.network.fabric import MAX_PORT
from optnet.network.naming import SWITCH_AND_PORT, guid_in

MAX_DRAINED_BYTES = 2**22
MAX_LINE = 1000

# These lines can be pasted whole: one of ibswitches, or a switch's heading in iblinkinfo or in
# ibnetdiscover.
_PASTED = re.compile(
    r"""(?: Switch \s* : \s* | Switch \s+ \d+ \s+ " | switchguid= )
        ((?:0x|S-) [0-9a-f]{1,16}) \b .*""",
    re.I | re.X,
)
_QUOTED = re.compile(r"""(["'])(.+?)\1((?![\w"']).*)""")
_GUID_FIRST = re.compile(r"((?:[0-9a-f]{4}:){3}[0-9a-f]{4}|(?:[SH]-)?\w+)(.*)", re.I)
_PORT_ALONE = re.compile(r"(?:[:/,\[]|port)?\s*(\d{1,9})\s*\]?", re.I)
_NAME_AND_NUMBER = re.compile(r"(.*[^\s,])[\s,]+(\d{1,3})")
_PORT_FIRST = re.compile(r"port (\d{1,9}) of (.+)", re.I)
_DECIMAL_GUID = re.compile(r"[1-9]\d{6,19}")
_HOW_TO_WRITE = 'Write one switch on a line, and at most one port, as in "spine 2" 17.'


class DrainedPart(NamedTuple):
    """A switch, or the cable in one of its ports, that must carry no routes between hosts."""

    switch: str  # a GUID or a name
    port: int | None
    place: str  # the file and line
    # Without quotes, `spine 2` may also be one name. This is that name, which only a fabric can
    # confirm.
    whole_name: str = ""


def read_drained(path: Path) -> list[DrainedPart]:
    """Return the parts that a file lists, or raise an InputError for a line that names none."""
    parts = []
    lines = read_text(Path(path), MAX_DRAINED_BYTES).split("\n")
    for number, line in enumerate(map(str.strip, lines), 1):
        if line and not line.startswith("#"):
            parts.append(_part_on(line, f"{path}, line {number}"))
    return parts


def _part_on(line: str, place: str) -> DrainedPart:
    """Return the part that a line names. The line is neither empty nor only a comment."""
    if len(line) > MAX_LINE:
        raise InputError(f"{place}: the line is too long to name a switch. {_HOW_TO_WRITE}")
    if pasted := _PASTED.fullmatch(line):
        return DrainedPart(pasted[1], None, place)
    if quoted := _QUOTED.fullmatch(line):
        return DrainedPart(quoted[2], _port_in(quoted[3], place), place)
    if line[0] in "\"'":
        raise InputError(f"{place}: the quotes hold no name, or are not closed. {_HOW_TO_WRITE}")

    # optnet itself names a cable as `A port 1 -> B port 2`, or as `port 1 of A`.
    text = line.partition("#")[0].partition(" -> ")[0].strip()
    if port_first := _PORT_FIRST.fullmatch(text):
        return DrainedPart(port_first[2], _port_in(port_first[1], place), place, whole_name=text)
    if first := _GUID_FIRST.fullmatch(text):
        # In a root_guid_file, the switch's name may follow its GUID.
        rest = re.sub(r'\s"[^"]*"', " ", first[2])
        if guid_in(first[1]) is not None:
            return DrainedPart(first[1], _port_in(rest, place), place)
        if _DECIMAL_GUID.fullmatch(first[1]) and not rest.strip():
            return DrainedPart(f"{int(first[1]):#018x}", None, place, whole_name=text)

    split = SWITCH_AND_PORT.fullmatch(text) or _NAME_AND_NUMBER.fullmatch(text)
    if split and 1 <= int(split[2]) <= MAX_PORT:
        return DrainedPart(split[1], int(split[2]), place, whole_name=text)
    return DrainedPart(text, None, place)


def _port_in(rest: str, place: str) -> int | None:
    """Return the port that follows a switch on its line, or None if nothing does."""
    text = rest.partition("#")[0].strip()
    if not text:
        return None
    found = _PORT_ALONE.fullmatch(text)
    if not found:
        raise InputError(f"{place}: cannot read '{text:.60}' as a port. {_HOW_TO_WRITE}")
    if not 1 <= int(found[1]) <= MAX_PORT:
        raise InputError(
            f"{place}: no cable has port {found[1]}. Give a port from 1 to {MAX_PORT}, or none to "
            "drain the whole switch."
        )
    return int(found[1])
