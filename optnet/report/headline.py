"""What must be said before a result's table, in the terminal and on its page."""

from collections.abc import Sequence

from optnet.campaign.run_folder.result import CampaignResult
from optnet.problems.lash_layers.outputs import Repaired
from optnet.problems.lash_layers.tables.exports import is_plain_table

CHANNELS_SHOWN = 2


def headline_of(result: CampaignResult) -> list[str]:
    lines = [loop_in(name, cycle) for name, cycle in result.given_loops.items()]
    name, repaired = result.winning_baseline, result.fact(Repaired)
    if name and result.is_in_use:
        noun = "tables" if result.design and is_plain_table(result.design) else "design"
        lines.append(f"Keep your {noun}: nothing that was found beats {name}.")
    elif repaired and repaired.changes_nothing:
        lines.append("Keep your tables: no change was found that pays.")
    elif name:
        lines.append(f"The baseline {name} is the result: nothing that was found beats it.")
    return lines


def loop_in(name: str, cycle: Sequence[str]) -> str:
    """`cycle` describes its channels."""
    shown = "; ".join([*cycle[:CHANNELS_SHOWN], *["and so on"] * (len(cycle) > CHANNELS_SHOWN)])
    return (
        f"{name} has a credit loop, so it can deadlock{f': {shown}' * bool(cycle)}. A file of "
        "tables is taken to use one lane; if it has SLs, check it with optnet verify."
    )
