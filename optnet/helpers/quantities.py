"""Figures as people read them."""

import math
from collections.abc import Sequence

NAMES_SHOWN = 8


def number(value: float | None, interval: float | None = None) -> str:
    if value is None or math.isnan(value):
        return "-"
    text = f"{value:.0f}" if value == int(value) or abs(value) >= 1000 else f"{value:#.4g}"
    if interval is None or math.isnan(interval):
        return text
    if 100 <= interval < math.inf:  # the digits below its second mean nothing
        digits = 1 - int(math.log10(interval))
        return f"{round(value, digits):,.0f} +/- {round(interval, digits):,.0f}"
    return f"{text} +/- {interval:.{len(text.partition('.')[2])}f}"


def counted(count: int, noun: str) -> str:
    ending = "" if count == 1 else "es" if noun.endswith("ch") else "s"
    return f"{count:,} {noun}{ending}"


def duration(seconds: float) -> str:
    units = (1, "s"), (1e-3, "ms"), (1e-6, "microseconds")
    size, unit = next((one for one in units if seconds >= one[0]), (1e-9, "ns"))
    return f"{seconds / size:.4g} {unit}"


def some_of(names: Sequence[str]) -> str:
    more = f" and {len(names) - NAMES_SHOWN:,} more" * (len(names) > NAMES_SHOWN)
    return ", ".join(names[:NAMES_SHOWN]) + more
