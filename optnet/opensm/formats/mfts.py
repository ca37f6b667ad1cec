"""Read multicast forwarding tables as `dump_fts -M` and `ibroute -M` print them.

Each switch has a heading, a ruler of its ports, a row for each group, and a count of those rows:

    Multicast mlids [0xc000-0xc3ff] of switch Lid 3 guid 0x0000000000200000 (leaf1):
         Ports: 0 1 2 3 4
     MLid
    0xc000        x   x x
    1 valid mlids dumped

With -n a row has a mask of four hex digits for each 16 ports, the lowest ports first. With -a it
also has the rows of groups without ports.
"""

import re
from pathlib import Path

from optnet.helpers.errors import InputError
from optnet.helpers.files.text import place_in
from optnet.network.fabric import MAX_PORT

# The ports of each group by its LID, for each switch by its GUID
GroupPorts = dict[int, dict[int, list[int]]]

_HEADING = re.compile(
    r"^[ \t]*Multicast mlids \[.*? guid 0x(?P<guid>[0-9a-f]{1,16})\b.*", re.M | re.I
)
_END_OF_RULER = re.compile(r"^[ \t]*MLid\b(?P<has_masks>[ \t]+Port Mask)?.*", re.M | re.I)
_COUNT = re.compile(r"^[ \t]*(?P<rows>\d{1,5}) (?:valid )?mlids dumped", re.M | re.I)
_LINE = re.compile(r"^[ \t]*\S.*", re.M)
_VERBOSE_LINE = "Switch multicast mlid capability"
# Only its column tells which port a mark is for, so a row must have kept all its blanks.
_MARKS = re.compile(rf"0x([c-f][0-9a-f]{{3}})(?: {{6}}((?:[x ] ){{0,{MAX_PORT}}}x))?", re.I)
_MASKS = re.compile(r"0x([c-f][0-9a-f]{3})\s+((?:[0-9a-f]{4}){1,16})", re.I)
_PORTS_IN_MASK = 16


def has_mfts(text: str) -> bool:
    """Whether a file's text has multicast tables as these tools print them."""
    return _HEADING.search(text) is not None


def parse_mfts(path: Path, text: str) -> GroupPorts:
    """Return the ports of each group on each switch. What lies between the tables is ignored."""
    headings = list(_HEADING.finditer(text))
    ends = [heading.start() for heading in headings[1:]] + [len(text)]
    _check_no_table_between(path, text, 0, headings[0].start())
    tables: GroupPorts = {}
    for heading, end in zip(headings, ends, strict=True):
        groups = tables.setdefault(int(heading["guid"], 16), {})
        groups |= {lid: ports for lid, ports in _rows(path, text, heading, end) if ports}
    return tables


def _rows(path: Path, text: str, heading: re.Match[str], end: int) -> list[tuple[int, list[int]]]:
    """Read the table between `heading` and `end`. Return each row's group and its ports."""
    ruler = _END_OF_RULER.search(text, heading.end(), end)
    count = _COUNT.search(text, ruler.end(), end) if ruler else None
    if ruler is None or count is None:
        raise InputError(
            f"{place_in(path, text, heading.start())}: this table breaks off before its line "
            "'mlids dumped'. Save all that `dump_fts -M` prints."
        )
    _check_no_table_between(path, text, count.end(), end)
    rows = []
    for line in _LINE.finditer(text, ruler.end(), count.start()):
        row = line[0].expandtabs().strip()
        if ruler["has_masks"] and (found := _MASKS.fullmatch(row)):
            rows.append((int(found[1], 16), _ports_in_masks(found[2])))
        elif not ruler["has_masks"] and (found := _MARKS.fullmatch(row)):
            marks = (found[2] or "")[::2]
            rows.append((int(found[1], 16), [n for n, mark in enumerate(marks) if mark != " "]))
        elif not row.startswith(_VERBOSE_LINE):
            raise InputError(
                f"{place_in(path, text, line.start())}: cannot read this as a group and its "
                "ports. Save what `dump_fts -M` prints as it is, with all its blanks."
            )
    if len(rows) != int(count["rows"]):
        raise InputError(
            f"{place_in(path, text, count.start())}: this counts {count['rows']} groups, and the "
            f"table above has {len(rows)}. Save all that `dump_fts -M` prints."
        )
    return rows


def _check_no_table_between(path: Path, text: str, start: int, end: int) -> None:
    """Refuse a table in this part of the text, in which no heading was found."""
    if count := _COUNT.search(text, start, end):
        raise InputError(
            f"{place_in(path, text, count.start())}: cannot read the heading of the table that "
            "ends here. Save what `dump_fts -M` prints as it is, without colours or other blanks."
        )


def _ports_in_masks(digits: str) -> list[int]:
    """List the ports whose bits are set in a row of masks."""
    masks = [int(mask, 16) for mask in re.findall("....", digits)]
    return [
        place * _PORTS_IN_MASK + bit
        for place, mask in enumerate(masks)
        for bit in range(_PORTS_IN_MASK)
        if mask >> bit & 1
    ]
