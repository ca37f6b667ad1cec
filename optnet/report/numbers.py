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
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
