"""Link speeds: InfiniBand's, which are a width and a generation as in 4xHDR, and plain rates."""

import re

import numpy as np

from optnet.helpers.errors import InputError

# These are the Gb/s of data on one lane, after the line coding.
_GENERATIONS = {
    "SDR": 2,
    "DDR": 4,
    "QDR": 8,
    "FDR10": 10,
    "FDR": 13.64,
    "EDR": 25,
    "HDR": 50,
    "NDR": 100,
    "XDR": 200,
}
_RATES = {f"{n}x{name}": n * rate for name, rate in _GENERATIONS.items() for n in (1, 2, 4, 8, 12)}
_BY_SIGNAL = {
    "2": "SDR",
    "5": "DDR",
    "10": "QDR",
    "14": "FDR",
    "25": "EDR",
    "50": "HDR",
    "53": "HDR",
    "100": "NDR",
    "106": "NDR",
    "200": "XDR",
    "212": "XDR",
}
# Other networks have other rates. A port's speed is one byte, so only round rates have a code.
_ROUND = (
    *(1, 1.2, 1.25, 1.28, 1.4, 1.5, 1.6, 1.8, 2, 2.4, 2.5, 2.56, 2.8, 3, 3.2, 3.5),
    *(3.6, 4, 4.5, 4.8, 5, 5.12, 5.6, 6, 6.4, 7, 7.2, 7.5, 8, 9, 9.6),
)
_PLAIN = [round(digits * 10.0**power, 3) for power in range(-1, 5) for digits in _ROUND]
_RATES |= {f"{rate:g}Gbps": rate for rate in _PLAIN}
_RATE = re.compile(r"(\d+\.?\d*(?:[eE]\+?\d+)?)\s*(?:([kKmMgGtT])(?:(b|bit|B)(?:ps|/s))?)?")
_GIGABITS_IN = {"k": 1e-6, "m": 1e-3, "g": 1, "t": 1e3}
UNKNOWN = 0
SPEEDS = ("", *_RATES)  # Stored designs hold places in this, so add only at its end.
GIGABITS = np.array([np.nan, *_RATES.values()])
_CODES = {speed.upper(): code for code, speed in enumerate(SPEEDS)}


def speed_code(speed: str, place: str) -> int:
    """Return the place of a speed such as 4xHDR in SPEEDS, or raise an InputError."""
    if speed.upper() not in _CODES:
        raise InputError(
            f"{place}: cannot read the link speed '{speed}'. Write a width of 1x, 2x, 4x, 8x or "
            f"12x and one of {', '.join(_GENERATIONS)}, like 4xHDR, or a round rate like 400Gbps. "
            "Tools older than the switches print unknown speeds: dump the fabric with a newer "
            "ibnetdiscover."
        )
    return _CODES[speed.upper()]


def speed_named(width: str, lane_rate: str) -> str:
    """Return a speed's name, such as 4xHDR, from its width and a lane's signalling rate in Gb/s.

    Some tools print speeds so. A rate that is not known stays in the name, so that `speed_code`
    refuses it.
    """
    if lane_rate.startswith("10.3"):  # QDR signals at 10.0
        return f"{width}xFDR10"
    return f"{width}x{_BY_SIGNAL.get(lane_rate.partition('.')[0], lane_rate)}"


def gigabits_in(rate: str, place: str) -> float:
    """Return the Gb/s in a text such as 4xHDR, 400Gbps, 50GB/s or 400. A capital B means bytes."""
    if rate and rate.upper() in _CODES and "x" in rate.lower():
        return float(GIGABITS[_CODES[rate.upper()]])
    match = _RATE.fullmatch(rate.replace("BPS", "bps"))
    if match is None or not 0 < float(match[1]) < 1e15:
        raise InputError(f"{place}: cannot read the rate '{rate:.40}'. Write it like 400Gbps.")
    gigabits = float(match[1]) * _GIGABITS_IN[(match[2] or "g").lower()]
    return 8 * gigabits if match[3] == "B" else gigabits


def speeds_with(rates: list[float], places: list[str]) -> list[str]:
    """Return the name of a speed for each rate in Gb/s, preferring InfiniBand's usual width, 4x.

    A rate that has no name gives "" if all rates are equal, and is refused otherwise.
    """
    speeds = {}
    for rate, place in zip(rates, places, strict=True):
        if rate in speeds:
            continue
        named = [SPEEDS[code] for code in np.flatnonzero(np.isclose(GIGABITS, rate, atol=0))]
        if not named and len(set(rates)) > 1:  # Only the ratios of rates count.
            nearest = min(_PLAIN, key=lambda plain: abs(plain - rate))
            raise InputError(
                f"{place}: a link cannot have {rate:g} Gb/s among links of other rates. Round it, "
                f"such as to {nearest:g}Gbps."
            )
        speeds[rate] = min(named, key=lambda speed: not speed.startswith("4x"), default="")
    return [speeds[rate] for rate in rates]
