"""Control codes in other people's text: what a terminal makes of them, and how to disarm them."""

import re

_CONTROL = re.compile(
    r"""
    \x1b\[ (?P<numbers> [0-?]* ) [ -/]* (?P<action> [@-~] )  # colours, moves and erasing
    | \x1b[\]PX^_] [^\x07\x1b\n]* (?: \x07 | \x1b\\ )        # titles and links
    | \x1b [ -/]* [0-~]                                      # character sets and the like
    | [\x00-\x08\x0a-\x1f\x7f]
    """,
    re.VERBOSE,
)
_CONTROL_BUT_NEWLINE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")
# Control codes, marks that break or reorder a line, and what is no character in UTF-8 or XML
_UNPRINTABLE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    """Return the text with an escape sequence in place of each character that could act on a
    terminal, or cannot be saved."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def as_shown(output: str) -> str:
    """Apply the control codes in a program's output, and return the plain text that a terminal
    would be left with.

    It differs from a terminal in one way. What is written over a line replaces all the rest of that
    line, since a `5` over a `100` means 5 and not 500.
    """
    if not _CONTROL_BUT_NEWLINE.search(output):
        return output
    screen = _Screen()
    position = 0
    for control in _CONTROL.finditer(output):
        screen.write(output[position : control.start()])
        screen.obey(control)
        position = control.end()
    screen.write(output[position:])
    return "\n".join(map("".join, screen.lines))


class _Screen:
    """The lines of text and the cursor of a simple terminal."""

    def __init__(self) -> None:
        self.lines: list[list[str]] = [[]]
        self._row = self._column = 0
        self._saved = 0, 0

    def write(self, text: str) -> None:
        """Put text at the cursor, in place of the rest of that line."""
        if text:
            line = self.lines[self._row]
            line[self._column :] = text
            self._column = len(line)

    def obey(self, control: re.Match[str]) -> None:
        """Carry out one control code that moves the cursor or erases text. Others, such as colours,
        are ignored."""
        digits = re.match(r"\d{0,6}", control["numbers"] or "")
        number = int(digits[0]) if digits and digits[0] else 0
        steps = max(1, number)
        match control["action"] or control[0]:
            case "\n" | "\v" | "\f":
                if self._row == len(self.lines) - 1:
                    self.lines.append([])
                self._move(self._row + 1, 0)
            case "\r":
                self._column = 0
            case "\b" | "D":
                self._move(self._row, self._column - steps)
            case "C":
                self._move(self._row, self._column + steps)
            case "G":
                self._move(self._row, steps - 1)
            case "A":
                self._move(self._row - steps, self._column)
            case "B":
                self._move(self._row + steps, self._column)
            case "F":
                self._move(self._row - steps, 0)
            case "E":
                self._move(self._row + steps, 0)
            case "H" | "f":
                self._move(steps - 1, 0)
            case "s" | "\x1b7":
                self._saved = self._row, self._column
            case "u" | "\x1b8":
                self._move(*self._saved)
            case "K":
                self._erase_in_line(number)
            case "J" if number == 0:
                self._erase_in_line(0)
                del self.lines[self._row + 1 :]
            case "J" | "\x1bc":
                self.lines = [[]]
                self._move(0, 0)

    def _move(self, row: int, column: int) -> None:
        """Put the cursor at that place, or on the nearest line that exists."""
        self._row = min(max(row, 0), len(self.lines) - 1)
        self._column = max(column, 0)

    def _erase_in_line(self, part: int) -> None:
        """Erase part of the cursor's line: 0 is from the cursor on, 1 is up to the cursor, and 2 is
        the whole line."""
        line = self.lines[self._row]
        if part == 0:
            del line[self._column :]
        elif part == 1:
            del line[: self._column + 1]
        else:
            line.clear()
