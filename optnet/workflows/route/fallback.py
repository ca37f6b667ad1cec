"""When the search has nothing to export, a baseline that fits the limits stands in."""

from optnet.campaign.store.result import CampaignResult, baseline_folder, save_result
from optnet.designs.archive import load_design, save_design
from optnet.designs.design import export_or_explain
from optnet.infiniband.export import Deployment
from optnet.quantities import counted


def fall_back(result: CampaignResult, most_lanes: int, is_repair: bool, to: Deployment) -> None:
    """Minimal routes come first, then few lanes, then a low peak load.

    None stands in for a repair: it would change most entries, and has no upload plan.
    """
    fitting = [
        (found["stretch"] > 1, found["lanes"], found["max-load"], number, name)
        for number, (name, figures) in enumerate(result.baselines.items())
        if (found := figures.objectives) and found["lanes"] <= most_lanes
    ]
    if is_repair or not fitting:
        result.outputs = [
            f"Nothing is exported: no routing was found on {counted(most_lanes, 'lane')}. "
            "Give more --time, or more --lanes."
        ]
        return
    *_, number, name = min(fitting)
    design = load_design(baseline_folder(result.folder, number))
    save_design(design, result.folder, design.fabric.cabling_digest)
    result.nearest = None
    result.status, result.design, result.best = "feasible", design, result.baselines[name]
    result.outputs = [
        *export_or_explain(design, result.folder, to),
        f"The search found nothing within its limits in time, so this is the baseline {name}. "
        "For a lower load, give more --time, or allow detours with --lanes.",
    ]
    save_result(result)
