"""The grammar of OpenSM's QoS policy. Like OpenSM, this refuses a whole file for one fault."""

import re
from dataclasses import dataclass, field

from optnet.helpers.errors import InputError, suggest

DROPPED = "OpenSM would drop the whole policy, and give every pair SL 0"

_GAP = r"(?:[ \t\n]|#.*\n)*+"
_NUMBER = r"(?:0[xX][0-9a-fA-F]+|[0-9]+)(?![\w.])"
_RANGE = rf"{_NUMBER}(?:{_GAP}-{_GAP}{_NUMBER})?"
_NODE_TYPE = r"(?i:ca|switch|router|all|self)\b"
# These words end a name, even in the middle of it.
_RESERVED = (
    r"(?:end-)?(?:port-group|qos-(?:level|match-rule|setup|ulps))"
    r"|(?:name|use|port-(?:guid|name)|node-type|partition|pkey|sl|(?:mtu|rate)-limit|packet-life"
    r"|path-bits|source|destination|qos-class|service-id|to|from|group|across"
    r"|(?i:default|sdp|rds|iser|ipoib))[ \t]*:"
)
_NAME = rf'(?:"[^"]*"|(?!{_RESERVED})[^\n#,"])++'
_LATER_NAME = rf'(?:"[^"]*"|(?!{_RESERVED})[^\n#,"0-9:*-])++'  # on a new line, digits are numbers


def _list_of(item: str) -> str:
    """The pattern of one or more of `item`, with commas between them."""
    return rf"{item}(?:{_GAP},{_GAP}{item})*+"


_RANGES = _list_of(_RANGE)
_FORMS = {
    "a number": re.compile(_GAP + _NUMBER),
    "numbers or ranges": re.compile(_GAP + _RANGES),
    "node types": re.compile(rf"{_NODE_TYPE}(?:[ \t]*,[ \t]*{_NODE_TYPE})*"),
    "a name": re.compile(_NAME),
    "names": re.compile(rf"{_NAME}(?:,(?:(?=[ \t]*[#\n]){_GAP}{_LATER_NAME}|{_NAME}))*+"),
    "some text": re.compile(r'(?:"[^"]*"|[^\n#])++'),
}
_ONCE = ("a number", "a name", "some text")
_COMMON = {"use": "some text", "pkey": "numbers or ranges"}
_KEYS = {
    "port-group": {"name": "a name", "port-guid": "numbers or ranges", "node-type": "node types"}
    | dict.fromkeys(("port-name", "partition"), "names")
    | _COMMON,
    "qos-level": {"name": "a name", "path-bits": "numbers or ranges"}
    | dict.fromkeys(("sl", "mtu-limit", "rate-limit", "packet-life"), "a number")
    | _COMMON,
    "qos-match-rule": {"qos-level-name": "a name", "source": "names", "destination": "names"}
    | dict.fromkeys(("qos-class", "service-id"), "numbers or ranges")
    | _COMMON,
}
_NEEDED = {
    "port-group": ("name",),
    "qos-level": ("name", "sl"),
    "qos-match-rule": ("qos-level-name",),
}
_SECTIONS = ("port-groups", "qos-levels", "qos-match-rules", "qos-ulps", "qos-setup")
_COMMA = r"[ \t]*,[ \t]*"
_ULP = re.compile(
    rf"(?:(?P<plain>(?i:default|sdp|rds|iser|ipoib))[ \t]*"
    rf"|(?P<form>(?i:any){_COMMA}(?:service-id|pkey|(?:source-target|source|target)-port-guid)"
    rf"|(?i:sdp|rds|iser){_COMMA}port-num|(?i:srp){_COMMA}target-port-guid|(?i:ipoib){_COMMA}pkey)"
    rf"{_GAP}(?P<ranges>{_RANGES}){_GAP}):{_GAP}(?P<sl>{_NUMBER})"
)
_SKIP, _WORD, _COLON = re.compile(_GAP), re.compile(r"[\w-]+|\S"), re.compile(r"[ \t]*:[ \t]*")
_ITEM = re.compile(r'(?:"[^"]*"|[^,"])+')


@dataclass
class PolicyBlock:
    """A group, level or rule of a policy, with its file and line and the values of its keys.

    A line of qos-ulps has the keys `ulp`, `sl` and what it matches.
    """

    place: str
    fields: dict[str, list[str]] = field(default_factory=dict)


def parse_policy(name: str, text: str) -> dict[str, list[PolicyBlock]]:
    """Split a policy into its blocks of each kind, in the order of the file.

    `text` is the file as it was saved, and `name` is its name for messages.
    """
    if text.startswith("\ufeff"):
        raise InputError(f"{name}: starts with a byte order mark. {DROPPED}. Save it without one.")
    return _PolicyParser(name, text).blocks()


class _PolicyParser:
    """Reads the text of a policy from start to end."""

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.text = text
        self.at = 0  # the index of the next character to read
        self.line = 1  # the number of the line in which the index `counted` lies
        self.counted = 0

    def blocks(self) -> dict[str, list[PolicyBlock]]:
        """Read all sections, and return their blocks by kind."""
        if stray := re.search(r"^[^#\r\n]*\r", self.text, re.M):
            self.at = stray.start()
            raise self.fault("ends in CRLF", "Save the file with Unix line ends")
        found: dict[str, list[PolicyBlock]] = {kind: [] for kind in (*_KEYS, "qos-ulp")}
        while section := self.expect(*_SECTIONS, may_end=True):
            before = len(found.get(section[:-1], ()))
            if section == "qos-setup":
                self.skip_setup()
            elif section == "qos-ulps":
                found["qos-ulp"] += self.ulps()
            else:
                while (kind := self.expect(section[:-1], f"end-{section}")) in _KEYS:
                    found[kind].append(self.block(kind))
            if section in ("port-groups", "qos-ulps") and len(found[section[:-1]]) == before:
                raise self.fault(f"'{section}' is empty", "Delete the section")
        return found

    def block(self, kind: str) -> PolicyBlock:
        """Read the keys of one block of this kind, up to and with its end line."""
        block = PolicyBlock(self.place())
        keys = _KEYS[kind]
        text_until = 0  # After a name, OpenSM reads the rest of the line as text.
        while (key := self.expect(*keys, f"end-{kind}")) in keys:
            value = self.take(_FORMS[keys[key]]) if self.take(_COLON) else None
            if not value:
                raise self.fault(f"'{key}' needs a colon and {keys[key]}", "Correct the line")
            if "name" in keys[key]:
                text_until = self.text.find("\n", self.at)
            elif "number" in keys[key] and value.start() < text_until:
                raise self.fault("after a name, a number is read as text", "Start a new line")
            if keys[key] in _ONCE and key in block.fields:
                raise self.fault(f"this block has '{key}:' twice", "Delete one")
            block.fields.setdefault(key, []).extend(_items(value[0]))
        for key in _NEEDED[kind]:
            if not block.fields.get(key):
                raise InputError(f"{block.place}: this block has no '{key}:'. {DROPPED}. Add one.")
        return block

    def ulps(self) -> list[PolicyBlock]:
        """Read the lines of a qos-ulps section, each as a block."""
        found = []
        while self.next_word() not in ("end-qos-ulps", ""):
            place = self.place()
            if not (line := self.take(_ULP)):
                raise self.fault(
                    "qos-ulps has no such entry",
                    "Write one like 'default : 0', 'ipoib : 1' or 'any, service-id 0x1234 : 2'",
                )
            ulp, *matched = _items(line["plain"] or line["form"])
            fields = {key: _items(line["ranges"]) for key in matched}
            found.append(PolicyBlock(place, fields | {"ulp": [ulp.lower()], "sl": [line["sl"]]}))
        self.expect("end-qos-ulps")
        return found

    def skip_setup(self) -> None:
        """Pass over a qos-setup section, which OpenSM reads and does nothing with."""
        while (word := self.next_word()) not in ("end-qos-setup", ""):
            self.at += len(word)
        self.expect("end-qos-setup")

    def expect(self, *words: str, may_end: bool = False) -> str:
        """Read and return the next word, which must be one of `words`.

        If `may_end` is set, the end of the file is accepted too, and gives an empty word.
        """
        word = self.next_word()
        if word in words or (may_end and not word):
            self.at += len(word)
            return word
        if not word:
            raise self.fault(f"'{words[-1]}' is missing", "The file seems cut off")
        if word == "#":
            raise self.fault("the last comment ends without a newline", "Add one")
        if word == ",":
            raise self.fault("this comma is followed by nothing that it may be", "Delete it")
        raise self.fault(f"'{word}' cannot stand here", suggest(word, words).removesuffix("."))

    def next_word(self) -> str:
        """Skip blanks and comments, and return the next word without reading past it."""
        self.take(_SKIP)
        word = _WORD.match(self.text, self.at)
        return word[0] if word else self.text[self.at : self.at + 1]

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Read past `pattern` if it stands here, and return the match."""
        if found := pattern.match(self.text, self.at):
            self.at = found.end()
        return found

    def place(self) -> str:
        """The file and line that have been reached, for a message."""
        self.line += self.text.count("\n", self.counted, self.at)
        self.counted = self.at
        return f"{self.name}, line {self.line}"

    def fault(self, what: str, remedy: str) -> InputError:
        """Make the error for a fault at this place, which says what OpenSM would do with it."""
        end = "" if remedy.endswith("?") else "."
        return InputError(f"{self.place()}: {what}. {DROPPED}. {remedy}{end}")


def _items(value: str) -> list[str]:
    """Split a value at its commas. Outside quotes, comments and blanks are left out."""
    bare = re.sub(r'("[^"]*")|#.*|\s', lambda part: part[1] or "", value)
    return [item.replace('"', "").strip() for item in _ITEM.findall(bare)]
