"""Figures as people read them."""

import math
from collections.abc import Sequence

NAMES_SHOWN = 8


def number(value: float | None, interval: float | None = None) -> str:
    """Format a figure with about four digits, and with "+/- interval" if it has one. A missing
    figure is shown as "-"."""
    if value is None or math.isnan(value):
        return "-"
    text = f"{value:.0f}" if value == int(value) or abs(value) >= 1000 else f"{value:#.4g}"
    if interval is None or math.isnan(interval):
        return text
    if 100 <= interval < math.inf:  # the digits below its second mean nothing
        digits = 1 - int(math.log10(interval))
        return f"{round(value, digits):.0f} +/- {round(interval, digits):.0f}"
    return f"{text} +/- {interval:.{len(text.partition('.')[2])}f}"


def counted(count: int, noun: str) -> str:
    """Write a count with its noun in the singular or plural, as in "1 host" or "1,024 switches"."""
    if count == 1:
        return f"1 {noun}"
    ending = "es" if noun.endswith("ch") else "s"
    return f"{count:,} {noun}{ending}"


def duration(seconds: float) -> str:
    """Format a time in the unit that suits it, from nanoseconds to seconds."""
    units = (1, "s"), (1e-3, "ms"), (1e-6, "microseconds")
    size, unit = next((one for one in units if seconds >= one[0]), (1e-9, "ns"))
    return f"{seconds / size:.4g} {unit}"


def some_of(names: Sequence[str]) -> str:
    """List the first few names, separated by commas, and say how many more there are."""
    shown = ", ".join(names[:NAMES_SHOWN])
    if len(names) > NAMES_SHOWN:
        return f"{shown} and {len(names) - NAMES_SHOWN:,} more"
    return shown
