"""InfiniBand's link speeds, such as 4xHDR: a width, and a generation."""

import numpy as np

from optnet.errors import InputError

# Gb/s of data on one lane, after the line coding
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
UNKNOWN = 0
SPEEDS = ("", *_RATES)  # stored designs hold places in this, so add only at its end
GIGABITS = np.array([np.nan, *_RATES.values()])
_CODES = {speed.upper(): code for code, speed in enumerate(SPEEDS)}


def speed_code(speed: str, place: str) -> int:
    if speed.upper() not in _CODES:
        raise InputError(
            f"{place}: cannot read the link speed '{speed}'. Write a width of 1x, 2x, 4x, 8x or "
            f"12x and one of {', '.join(_GENERATIONS)}, like 4xHDR. Tools older than the switches "
            "print such speeds: dump the fabric with a newer ibnetdiscover."
        )
    return _CODES[speed.upper()]


def speed_named(width: str, lane_rate: str) -> str:
    """From a lane's signalling rate in Gb/s, as some tools print it. Empty if that is unknown."""
    speed = f"{width}x{_BY_SIGNAL.get(lane_rate.partition('.')[0], lane_rate)}"
    return speed if speed.upper() in _CODES else ""
