"""Names for a drawing, which keep what tells them apart."""

import re
from collections import Counter
from collections.abc import Sequence

LONGEST = 18
_GUID = re.compile(r"(?:0x)?[0-9a-f]{16}")


def short_names(names: Sequence[str]) -> list[str]:
    if max(map(len, names), default=0) <= LONGEST:
        return list(names)
    words = [re.findall(r"[^\s:;/()\[\]]+", name) for name in names]
    counts = Counter(word for some in words for word in set(some))
    digits = enumerate(zip(*filter(_GUID.fullmatch, counts), strict=False))
    shared = next((place for place, some in digits if len(set(some)) > 1), 0)
    kept = [
        [word for word in some if 2 * counts[word] <= len(names)] or some[-1:] for some in words
    ]
    short = [
        " ".join(word[min(shared, 12) :] if _GUID.fullmatch(word) else word for word in some)
        for some in kept
    ]
    short = [name if len(name) <= LONGEST else f"…{name[1 - LONGEST :]}" for name in short]
    repeats = Counter(short)
    return [name if repeats[name] == 1 else f"{name} #{n}" for n, name in enumerate(short)]
