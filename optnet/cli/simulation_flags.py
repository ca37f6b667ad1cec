"""The flags of the commands that simulate. The defaults themselves live in the settings."""

from decimal import Decimal
from typing import Annotated, Any

import typer

from optnet.helpers.errors import InputError

MOST_LOADS = 1000


def setting(text: str, default: object) -> Any:
    """Declare an option whose help names its default, which is applied elsewhere."""
    return typer.Option(help=f"{text}  [default: {default}]")


Traffic = Annotated[
    str | None,
    setting("A name from `optnet list`, or a CSV, .goal, .0.et or .0.prof file.", "uniform"),
]
Mapping = Annotated[str | None, setting("Ranks to hosts: linear, random or a CSV file.", "linear")]
PacketFlits = Annotated[int | None, setting("Packet length.", 8)]
BufferFlits = Annotated[int | None, setting("Buffer per lane.", "128 / lanes; more on long links")]
LinkDelay = Annotated[int | None, setting("Cycles on a link.", "10, unless the fabric has its own")]
GlobalLinkDelay = Annotated[
    int | None, setting("Cycles on a link between groups.", "as on other links")
]
RouterDelay = Annotated[int | None, setting("Cycles in a switch.", 2)]
FlitBytes = Annotated[int | None, setting("Bytes in a flit.", 64)]
CycleNs = Annotated[float | None, setting("Nanoseconds in a cycle.", 1.0)]
ComputeScale = Annotated[float | None, setting("Multiplies a trace's computing.", 1.0)]
Tflops = Annotated[
    float | None, setting("A rank's rate, for operations that have no time.", "400 in training")
]
NodeRate = Annotated[
    float | None, setting("Inside a node, in adapters' rates; 0 goes by the switches.", 8.0)
]
Switch = Annotated[str | None, setting("The model of a switch: voq, fifo or fogsim.", "voq")]
EagerBytes = Annotated[
    int | None, setting("A larger message waits for its receiver.", "8192; GOAL 65535")
]


def settings_from(context: typer.Context, model: Any) -> Any:
    """Build the settings class `model` from those flags of the same names that were given."""
    from optnet.helpers.validation import validated

    given = {key: context.params.get(key) for key in model.model_fields}
    return validated(model, {k: v for k, v in given.items() if v is not None}, _flag_of)


def parse_loads(text: str) -> list[float]:
    """Read `--load`: numbers and ranges FROM:TO:STEP, separated by commas or blanks."""
    try:
        return [load for word in text.replace(",", " ").split() for load in _range_of(word)]
    except (ValueError, ArithmeticError):
        raise InputError(
            f"--load: cannot read '{text}'. Write it like 0.1,0.25,0.5, or like 0.1:0.9:0.05 "
            f"for up to {MOST_LOADS} steps."
        ) from None


def _range_of(word: str) -> list[float]:
    """Return the loads that one number or one FROM:TO:STEP stands for."""
    if ":" not in word:
        return [float(word)]
    first, last, step = map(Decimal, word.split(":"))
    if not 0 <= (steps := (last - first) / step) <= MOST_LOADS:
        raise ValueError
    return [float(first + n * step) for n in range(int(steps) + 1)]


def _flag_of(*keys: str | int) -> str:
    """Name the flag that sets a key of the settings, for a message."""
    return f"--{str(keys[-1]).replace('_', '-')}" if keys else "the flags"
