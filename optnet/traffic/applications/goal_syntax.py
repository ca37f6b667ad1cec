"""Split GOAL text into statements. Files have millions, so this is compiled.

A statement's shape is the sequence of its kinds of token, as the digits of one number. Its values
are its numbers, and a hash of each label.
"""

from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array, inlined, kernel, wide

# Only the first five are reserved, so `b` and `tag` can be labels too.
KEYWORDS = (
    *("send", "recv", "calc", "rank", "num_ranks"),
    *("requires", "irequires", "b", "to", "from", "tag", "cpu", "nic"),
)
_RESERVED, _AFTER_REQUIRES = 5, 7
_FIRST_KEYWORD = 6
_NUMBER, _LABEL, _COLON, _CLOSE, _OTHER = range(1, _FIRST_KEYWORD)
_BASE = _FIRST_KEYWORD + len(KEYWORDS)
_LONGEST, _MOST_DIGITS = 13, 18
_NEWLINE, _SLASH, _STAR, _MINUS, _OPENING, _CLOSING, _COLON_SIGN, _BLANK = b"\n/*-{}: "
_ZERO, _NINE, _A, _Z, _UNDERSCORE = b"09az_"


class Statements(NamedTuple):
    """The statements of a GOAL text: each one's shape, its place, and where its values start."""

    shape: Array
    offset: Array  # in the text
    first_value: Array
    values: Array


def statements_of(text: bytes) -> Statements:
    """Split a GOAL text into statements, without checking that they are valid."""
    keywords = np.array([_word_at(_padded(word.encode()), 0)[1] for word in KEYWORDS])
    most = sum(map(text.count, (b"\n", b"{", b"}", b"}"))) + 1  # A } can end two statements.
    found = Statements._make(np.empty(size, np.int64) for size in (*[most] * 3, len(text) // 2 + 1))
    count = _scan(_padded(text), keywords, found)
    return Statements._make([*(column[:count] for column in found[:3]), found.values])


def _padded(text: bytes) -> Array:
    """Return the text as an array with two newlines added, so that scanning can look ahead."""
    return np.frombuffer(text + b"\n\n", np.uint8)


@kernel
def _scan(text: Array, keywords: Array, found: Statements) -> int:
    """Split the text into tokens and statements, fill `found`, and return how many there are."""
    place = count = values = tokens = shape = 0
    while place < len(text) - 1:
        sign = text[place]
        start = place
        kind = _OTHER
        value = 0
        place += 1
        if sign == _SLASH and text[place] in (_SLASH, _STAR):
            place = _after_comment(text, place)
            continue
        if tokens and (sign in (_NEWLINE, _OPENING, _CLOSING) or shape == _CLOSE):
            found.shape[count] = shape if tokens <= _LONGEST else _OTHER
            count += 1
            tokens = shape = 0
        if sign <= _BLANK or sign == _OPENING:
            continue
        if _is_digit(sign) or (sign == _MINUS and _is_digit(text[place])):
            place, value = _number_at(text, start + 1 if sign == _MINUS else start)
            kind = _NUMBER if place - start <= _MOST_DIGITS else _OTHER
            value = -value if sign == _MINUS else value
        elif _is_letter(sign):
            place, value = _word_at(text, start)
            kind = _kind_of_word(value, keywords, tokens, shape % _BASE - _FIRST_KEYWORD)
        elif sign in (_COLON_SIGN, _CLOSING):
            kind = _COLON if sign == _COLON_SIGN else _CLOSE
        if not tokens:
            found.offset[count], found.first_value[count] = start, values
        if kind in (_NUMBER, _LABEL) and values < len(found.values):
            found.values[values] = value
            values += 1
        tokens += 1
        shape = shape * _BASE + kind
    return count


@inlined
def _kind_of_word(word: int, keywords: Array, tokens: int, keyword_before: int) -> int:
    """Return the kind of token for a word's hash: that of its keyword, or _LABEL.

    After `requires` or `irequires` every word is a label. As the first of a statement's `tokens`,
    only a reserved word is a keyword.
    """
    if not _RESERVED <= keyword_before < _AFTER_REQUIRES:
        for number in range(len(keywords) if tokens else _RESERVED):
            if keywords[number] == word:
                return _FIRST_KEYWORD + number
    return _LABEL


@inlined
def _after_comment(text: Array, place: int) -> int:
    """Return the place just past a comment, given the place of its second character."""
    if text[place] == _SLASH:
        while text[place] != _NEWLINE:
            place += 1
        return place
    for end in range(place + 2, len(text) - 2):
        if text[end - 1] == _STAR and text[end] == _SLASH:
            return end + 1
    return len(text) - 2


@inlined
def _number_at(text: Array, place: int) -> tuple[int, int]:
    """Read the digits that start at `place`. Return the place after them, and their value."""
    value = 0
    while _is_digit(text[place]):
        value = value * 10 + wide(text[place]) - _ZERO
        place += 1
    return place, value


@kernel
def _word_at(text: Array, place: int) -> tuple[int, int]:
    """Read the word that starts at `place`. Return the place after it, and its FNV-1a hash."""
    value = 0x4BF29CE484222325
    while _is_letter(text[place]) or _is_digit(text[place]):
        value = (value ^ wide(text[place])) * 0x100000001B3
        place += 1
    return place, value


@inlined
def _is_digit(sign: int) -> bool:
    return _ZERO <= sign <= _NINE


@inlined
def _is_letter(sign: int) -> bool:
    """Whether the byte is an ASCII letter of either case, or an underscore."""
    return _A <= sign | 32 <= _Z or sign == _UNDERSCORE
