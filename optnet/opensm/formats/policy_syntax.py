"""The grammar of OpenSM's QoS policy. OpenSM drops a whole file for one fault: so does this."""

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
class Block:
    """A group, level or rule. A line of qos-ulps has the keys `ulp`, `sl` and what it matches."""

    place: str
    fields: dict[str, list[str]] = field(default_factory=dict)


def parse_policy(name: str, text: str) -> dict[str, list[Block]]:
    """The blocks of each kind, in the order of the file. `text` is the file as it was saved."""
    if text.startswith("\ufeff"):
        raise InputError(f"{name}: starts with a byte order mark. {DROPPED}. Save it without one.")
    return _Parser(name, text).blocks()


class _Parser:
    def __init__(self, name: str, text: str) -> None:
        self.name, self.text, self.at = name, text, 0
        self.line, self.counted = 1, 0

    def blocks(self) -> dict[str, list[Block]]:
        if stray := re.search(r"^[^#\r\n]*\r", self.text, re.M):
            self.at = stray.start()
            raise self.fault("ends in CRLF", "Save the file with Unix line ends")
        found: dict[str, list[Block]] = {kind: [] for kind in (*_KEYS, "qos-ulp")}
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

    def block(self, kind: str) -> Block:
        block, keys, text_until = Block(self.place()), _KEYS[kind], 0
        while (key := self.expect(*keys, f"end-{kind}")) in keys:
            if not (self.take(_COLON) and (value := self.take(_FORMS[keys[key]]))):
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

    def ulps(self) -> list[Block]:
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
            found.append(Block(place, fields | {"ulp": [ulp.lower()], "sl": [line["sl"]]}))
        self.expect("end-qos-ulps")
        return found

    def skip_setup(self) -> None:
        """OpenSM reads this section, and does nothing with it."""
        while (word := self.next_word()) not in ("end-qos-setup", ""):
            self.at += len(word)
        self.expect("end-qos-setup")

    def expect(self, *words: str, may_end: bool = False) -> str:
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
        self.take(_SKIP)
        word = _WORD.match(self.text, self.at)
        return word[0] if word else self.text[self.at : self.at + 1]

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.at):
            self.at = found.end()
        return found

    def place(self) -> str:
        self.line += self.text.count("\n", self.counted, self.at)
        self.counted = self.at
        return f"{self.name}, line {self.line}"

    def fault(self, what: str, remedy: str) -> InputError:
        end = "" if remedy.endswith("?") else "."
        return InputError(f"{self.place()}: {what}. {DROPPED}. {remedy}{end}")


def _items(value: str) -> list[str]:
    """Outside quotes, OpenSM leaves out comments and blanks."""
    bare = re.sub(r'("[^"]*")|#.*|\s', lambda part: part[1] or "", value)
    return [item.replace('"', "").strip() for item in _ITEM.findall(bare)]
