"""`optnet list`"""

from optnet.cli.options import JsonOption
from optnet.cli.output import print_json


def list_names(as_json: JsonOption = False) -> None:
    """List the problems, drivers, objectives, routings, traffic, fabrics and formats.

    Example: optnet list --json
    """
    from optnet.evaluators.plugins import OBJECTIVE_REGISTRY
    from optnet.loading import FORMATS
    from optnet.network.specs import FAMILIES
    from optnet.problems.registry import PROBLEMS
    from optnet.routing.registry import ROUTINGS
    from optnet.searches.registry import DRIVERS
    from optnet.traffic.loading import TRAFFIC_NAMES

    names = {
        "problems": PROBLEMS.names(),
        "drivers": DRIVERS.names(),
        "objectives": OBJECTIVE_REGISTRY.names(),
        "routings": ROUTINGS.names(),
        "traffic": list(TRAFFIC_NAMES),
        "fabrics": [family.example for family in FAMILIES.values()],
        "formats": list(FORMATS),
    }
    if as_json:
        print_json(names)
        return
    for heading, members in names.items():
        print(f"{heading}:", *members, sep="\n  ")
