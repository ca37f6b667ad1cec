"""What must be said before a result's table, in the terminal and on its page."""

from collections.abc import Sequence

from optnet.campaign.run_folder.result import CampaignResult
from optnet.routing.by_table import TableRouting

CHANNELS_SHOWN = 2


def headline_of(result: CampaignResult) -> list[str]:
    """The sentences that outweigh all figures: that given tables can deadlock, that nothing better
    than a baseline was found, and that the result is simulated as slower than one."""
    loops = [loop_in(name, cycle) for name, cycle in result.given_loops.items()]
    warnings = [line for output in result.facts for line in output.warnings()]
    return [*loops, *_on_finding_nothing(result), *warnings]


def _on_finding_nothing(result: CampaignResult) -> list[str]:
    """Say so if the result is only a baseline, or the design that the user has already."""
    name = result.winning_baseline
    if name and result.is_in_use:
        return [f"Keep your {_noun_for(result)}: nothing that was found beats {name}."]
    if of_outputs := [line for output in result.facts for line in output.headline()]:
        return of_outputs
    if name:
        return [f"The baseline {name} is the result: nothing that was found beats it."]
    return []


def _noun_for(result: CampaignResult) -> str:
    """Call the result "tables" if it is nothing but forwarding tables, and otherwise "design"."""
    design = result.design
    if design and type(design.routing) is TableRouting and design.placement is None:
        return "tables"
    return "design"


def loop_in(name: str, cycle: Sequence[str]) -> str:
    """The warning that the tables `name` have a credit loop. `cycle` describes its channels."""
    shown = list(cycle[:CHANNELS_SHOWN])
    if len(cycle) > CHANNELS_SHOWN:
        shown.append("and so on")
    channels = f": {'; '.join(shown)}" if shown else ""
    return (
        f"{name} has a credit loop, so it can deadlock{channels}. A file of tables is taken to use "
        "one lane; if it has SLs, check it with optnet verify."
    )
