"""`optnet list`"""

from optnet.cli.options import JsonOption
from optnet.cli.output import print_json


def list_names(as_json: JsonOption = False) -> None:
    """List the problems, drivers, objectives, routings, traffic, fabrics and formats.

    Example: optnet list --json
    """
    from optnet.evaluators.registry import OBJECTIVE_REGISTRY
    from optnet.network.formats.registry import FORMATS, writers_by_suffix
    from optnet.network.generators.specs import FAMILIES
    from optnet.problems.registry import PROBLEMS
    from optnet.routing.registry import ROUTINGS
    from optnet.searches.registry import DRIVERS
    from optnet.traffic.registry import TRAFFIC_FILES, traffic_names

    names = {
        "problems": PROBLEMS.names(),
        "drivers": DRIVERS.names(),
        "objectives": OBJECTIVE_REGISTRY.names(),
        "routings": ROUTINGS.names(),
        "traffic": traffic_names(),
        "traffic_files": [".csv", *TRAFFIC_FILES],
        "fabrics": [family.example for family in FAMILIES.values()],
        "formats": list(FORMATS),
        "convert_writes": list(writers_by_suffix()),
    }
    if as_json:
        print_json(names)
        return
    for heading, members in names.items():
        print(f"{heading.replace('_', ' ')}:", *members, sep="\n  ")
