"""The picture that belongs to a campaign's best design, where its kind has one."""

from optnet.campaign.result import CampaignResult
from optnet.routing.twin_design import TwinDesign


def draw_result(result: CampaignResult) -> None:
    if isinstance(result.design, TwinDesign):
        from optnet.report.twin_node import draw_node  # Matplotlib is slow to import

        draw_node(result.design, result.folder / "node.svg")
