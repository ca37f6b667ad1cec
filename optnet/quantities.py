"""Figures as people read them."""

import math


def number(value: float | None, interval: float | None = None) -> str:
    if value is None or math.isnan(value):
        return "-"
    text = f"{value:.0f}" if value == int(value) or abs(value) >= 1000 else f"{value:#.4g}"
    if interval is None or math.isnan(interval):
        return text
    return f"{text} +/- {interval:.{len(text.partition('.')[2])}f}"


def counted(count: int, noun: str) -> str:
    ending = "" if count == 1 else "es" if noun.endswith("ch") else "s"
    return f"{count:,} {noun}{ending}"


def duration(seconds: float) -> str:
    units = (1, "s"), (1e-3, "ms"), (1e-6, "microseconds")
    size, unit = next((one for one in units if seconds >= one[0]), (1e-9, "ns"))
    return f"{seconds / size:.4g} {unit}"
