"""What a simulation can be told, from the command line, a campaign file or Python."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self, get_args

from pydantic import Field, ValidationInfo, field_validator, model_validator

from optnet.helpers.files.arrays import is_array, saved_array
from optnet.helpers.validation import StrictModel, validated
from optnet.traffic.model import USUAL_UNITS, Units

LONGEST_DELAY = 10_000
FEWEST_CYCLES = 1500  # of a shortened simulation
# What each model of a switch has, where the settings say nothing
SWITCHES: dict[str, dict[str, Any]] = {
    "voq": {"input_speedup": 3, "arbitration": "round-robin", "allocator_rounds": 1},
    "fifo": {"input_speedup": 1, "allocator_rounds": 1},
    "fogsim": {
        "input_speedup": 1,
        "buffer_flits": 32,
        "global_buffer_flits": 256,
        "injection_buffer_flits": 256,
        "arbitration": "transit-first",
        "allocator_rounds": 3,
    },
}
Arbitration = Literal["longest-wait", "first-come", "age", "transit-first"]
ARBITRATIONS = (*get_args(Arbitration), "round-robin")


class SimulationSettings(StrictModel):
    """The traffic, the length and the hardware of a simulation.

    Times are in cycles, and buffers in flits per lane.

    Without the buffer sizes, a port's memory is split evenly among its lanes, so that designs with
    more lanes do not get more of it. Other settings that are None follow from `switch`.

    A link has the delay that its fabric gives it, and else `link_delay`. Where `link_delay` is
    given, it holds for all links, unless `fabric_delays` is given too. `global_link_delay` holds
    between the groups that the cabling shows.
    """

    traffic: str = "uniform"
    mapping: str = "linear"
    warmup: int = Field(default=3000, ge=0, le=10**9)
    cycles: int = Field(default=6000, ge=1, le=10**9)
    packet_flits: int = Field(default=8, ge=1, le=4096)
    buffer_flits: int | None = Field(default=None, ge=1, le=2**20)
    global_buffer_flits: int | None = Field(default=None, ge=1, le=2**20)
    injection_buffer_flits: int | None = Field(default=None, ge=1, le=2**20)
    link_delay: int = Field(default=10, ge=1, le=LONGEST_DELAY)
    global_link_delay: int | None = Field(default=None, ge=1, le=LONGEST_DELAY)
    fabric_delays: bool = True
    router_delay: int = Field(default=2, ge=0, le=10_000)
    input_speedup: int | None = Field(default=None, ge=1, le=32)
    arbitration: Arbitration | None = None
    allocator_rounds: int | None = Field(default=None, ge=1, le=16)
    switch: Literal["voq", "fifo", "fogsim"] = "voq"
    flit_bytes: int = Field(default=USUAL_UNITS.flit_bytes, ge=1, le=2**40)
    cycle_ns: float = Field(default=USUAL_UNITS.cycle_ns, ge=1e-3, le=1e9)
    compute_scale: float = Field(default=USUAL_UNITS.compute_scale, ge=0, le=1e6)
    eager_bytes: int | None = Field(default=None, ge=0, le=2**62)
    rendezvous: bool = True
    tflops: float | None = Field(default=None, ge=1e-6, le=1e9)
    node_rate: float = Field(default=8.0, ge=0, le=1e6)  # in adapters' rates; 0 for no inner links
    every_packet: bool = False
    stripe: bool = True  # else all goes to the base LIDs

    @model_validator(mode="before")
    @classmethod
    def _a_given_link_delay_wins(cls, given: Any) -> Any:
        """Turn off the fabric's own delays if `link_delay` is given, unless `fabric_delays` is
        given too."""
        if isinstance(given, Mapping) and "link_delay" in given:
            return {"fabric_delays": False, **given}
        return given

    @field_validator("traffic", "mapping", mode="before")
    @classmethod
    def _by_name(cls, value: object, field: ValidationInfo) -> object:
        """Turn a traffic or mapping that is given as an array or a Path into the name of a file."""
        if is_array(value):
            return saved_array(value, str(field.field_name))
        return str(value) if isinstance(value, Path) else value

    @staticmethod
    def naming(traffic: Any, mapping: Any) -> "SimulationSettings":
        """Return settings with a user's traffic and mapping, each as a name or a file's path."""
        given = {"traffic": traffic, "mapping": mapping}
        return validated(SimulationSettings, given, lambda *keys: str(keys[0]), strict=False)

    @property
    def units(self) -> Units:
        """The settings by which a workload's bytes and times are turned into flits and cycles."""
        return Units._make(getattr(self, key) for key in Units._fields)

    def chosen(self, key: str) -> Any:
        """Return a setting as it was given, or else the default of the switch model, or None if
        that has none."""
        return getattr(self, key) or SWITCHES[self.switch].get(key)

    @property
    def chosen_arbitration(self) -> str:
        """The rule of arbitration in force: the given one, the switch model's, or else one that
        suits the input speedup.

        Under `longest-wait` a speedup gains next to nothing: it is deep buffers in transit that
        could use it, and that rule lets fresh packets from the hosts crowd them out.
        """
        usual = "longest-wait" if self.chosen("input_speedup") == 1 else "first-come"
        return self.chosen("arbitration") or usual

    def shortened(self, share: float) -> Self:
        """Return a copy with that share of the warm-up and cycles, but with enough for queues to
        build up."""
        whole = self.warmup + self.cycles
        total = max(round(whole * share), min(whole, FEWEST_CYCLES))
        if total == whole:
            return self
        warmup = min(self.warmup, max(round(self.warmup * share), FEWEST_CYCLES // 2), total - 1)
        return self.model_copy(update={"warmup": warmup, "cycles": total - warmup})

    @model_validator(mode="after")
    def _voq_has_no_allocator(self) -> Self:
        """Refuse an arbitration or allocator rounds for the switch `voq`, which has neither."""
        if self.switch == "voq" and (self.arbitration or self.allocator_rounds):
            raise ValueError(
                "the switch voq takes its inputs round robin, and has no arbitration or allocator "
                "rounds to set. Choose the switch fifo or fogsim"
            )
        return self

    @model_validator(mode="after")
    def _buffers_hold_a_packet(self) -> Self:
        """Refuse a buffer size that is smaller than one packet."""
        for flits in (self.buffer_flits, self.global_buffer_flits, self.injection_buffer_flits):
            if flits is not None and flits < self.packet_flits:
                raise ValueError(
                    f"a buffer of {flits} flits cannot hold a packet of {self.packet_flits}. "
                    "Enlarge the buffer or shorten the packet"
                )
        return self
