"""What could mislead in the figures of `optnet simulate`."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from optnet.campaign.run_folder.campaign import CAMPAIGN, load_campaign
from optnet.designs.design import Design
from optnet.parameters.texts import names_in
from optnet.report.point_tables import Simulated
from optnet.simulator.settings import SimulationSettings


def caveats(
    designs: Mapping[str, Design],
    settings: SimulationSettings,
    routers: Collection[Mapping[str, Any]],
) -> Iterator[str]:
    """Yield a note on each way in which the settings could make a simulation of `designs` mislead.

    `routers` holds the hardware that each of them is simulated with.
    """
    for name, design in designs.items():
        used = settings.model_copy(update=design.hardware)
        if changed := _unlike_its_campaign(Path(name), used):
            yield f"The campaign of {name} had other settings: {', '.join(changed)}."
    is_for_groups = settings.global_link_delay or settings.global_buffer_flits
    if is_for_groups and not any(one["global_buffer_flits"] for one in routers):
        yield "The cabling shows no groups, so the flags for global links change nothing."
    # A port's default memory is split evenly, which may leave a few flits over.
    memory = [(one["outer_lanes"] or one["lanes"]) * one["buffer_flits"] for one in routers]
    if max(memory) - min(memory) >= max(one["lanes"] for one in routers):
        yield (
            f"A local port has from {min(memory)} to {max(memory)} flits, by routing. For equal "
            "memory, give each the same :lanes=N."
        )


def shortcuts(rows: Sequence[Simulated]) -> list[str]:
    """A note if any of these points was simulated with enlarged packets, and so has no latency."""
    factor = max((row.point.shortcut for row in rows), default=1)
    if factor <= 1:
        return []
    note = (
        f"Long messages were simulated by packets {factor:,.0f} times as large, so there is no "
        "latency. To simulate every packet, give --every-packet."
    )
    return [note]


def _unlike_its_campaign(folder: Path, settings: SimulationSettings) -> list[str]:
    """List the settings, as "key value", that the run in `folder` had otherwise than `settings`."""
    if not (folder / CAMPAIGN).is_file():
        return []
    stored = load_campaign(folder).tables["simulation"]
    asked = settings.model_fields_set & {"traffic", "mapping"}
    router = settings.model_dump(exclude={"warmup", "cycles", "fabric_delays", *asked})
    return [
        f"{key} {'unset' if stored[key] is None else stored[key]}"
        for key, value in router.items()
        if stored.get(key, value) != value and not names_in(stored[key])
    ]
