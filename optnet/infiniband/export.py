"""Write a design as the files that stock OpenSM loads, and say how to load them."""

import re
import shlex
from pathlib import Path

from optnet.errors import InputError
from optnet.files.writing import replacing
from optnet.infiniband import ibdmchk
from optnet.infiniband.addresses import list_lids
from optnet.infiniband.lfts import write_lfts
from optnet.infiniband.net_file import write_net_file
from optnet.infiniband.policy import SERVICE_LEVELS, write_policy
from optnet.routing.dependencies import dependency_graph
from optnet.routing.routed import RoutedFabric
from optnet.routing.tables import Routing

MAX_DATA_LANES = 15
USUAL_DATA_LANES = 8
EXPORTED_FILES = ("lfts.dump", "qos-policy.conf", "opensm.conf", "fabric.net", "ibdmchk")


def write_export(design: RoutedFabric, folder: Path) -> list[str]:
    """Write the files into `folder`, and return instructions for the administrator.

    A design that is incomplete or can deadlock is refused, and nothing is written.
    """
    folder = folder.resolve()
    fabric = design.fabric
    rule = design.routing.lane_rule
    _check_exportable(design)
    with replacing(folder / "lfts.dump", "wb") as file:
        write_lfts(design, file)
    with replacing(folder / "qos-policy.conf") as file:
        write_policy(design, file)
    write_net_file(fabric, folder / "fabric.net")
    if rule.is_end_to_end:
        with replacing(folder / "opensm.conf") as file:
            file.write(_configuration(design, folder))
        advice = [f"Load it: cd {shlex.quote(str(folder))} && opensm -F opensm.conf"]
    else:
        (folder / "opensm.conf").unlink(missing_ok=True)  # an earlier one would load these tables
        advice = [
            "Its lanes change along a route, which stock OpenSM cannot set up, so no opensm.conf "
            "is written. A routing-engine plug-in must program the tables in ibdmchk/sl2vl.txt; "
            "lfts.dump and qos-policy.conf load as they are, but alone they can deadlock."
        ]
    if fabric.host_count <= ibdmchk.MAX_HOSTS:
        command = shlex.join(ibdmchk.write_ibdmchk_files(design, folder / "ibdmchk"))
    if obstacle := ibdmchk.beyond_ibdmchk(fabric):
        advice.append(f"ibdmchk cannot check this fabric, as it has {obstacle}. Use optnet verify.")
    else:
        advice.append(f"Check it: cd {shlex.quote(str(folder / 'ibdmchk'))} && {command}")
    return advice + _warnings(design)


def _warnings(design: RoutedFabric) -> list[str]:
    rule, lanes = design.routing.lane_rule, design.routing.lane_rule.lane_count
    if lanes == 1:
        return ["It uses one lane, so it is safe with any host software."]
    warnings = [f"It uses {lanes} lanes, and every port needs that many."]
    if not design.on_one_lane().cycle:
        warnings[0] += (
            " The routes cannot deadlock on any lanes. Only host software that asks the subnet "
            "manager for its SL gains from them."
        )
    elif rule.levels.any():
        warnings[0] += (
            " Host software must ask the subnet manager for its SL: with a fixed SL, as UCX has by "
            "default, it can deadlock. Where that cannot be had, route with --lanes 1."
        )
    if lanes > USUAL_DATA_LANES:
        warnings.append(f"Most switches have only {USUAL_DATA_LANES} data lanes: see --lanes.")
    back = rule._replace(
        source_class=rule.target_class, target_class=rule.source_class, levels=rule.levels.T.copy()
    )
    replies = dependency_graph(design.fabric, Routing(design.routing.ports, back))
    if (design.dependencies | replies).find_cycle():
        warnings.append(
            "The two directions of a pair have different SLs. OpenSM marks paths reversible all "
            "the same, and replies that travel on the SL of their request can deadlock."
        )
    return warnings


def _check_exportable(design: RoutedFabric) -> None:
    rule = design.routing.lane_rule
    list_lids(design.fabric)
    if fault := design.fault():
        raise InputError(f"nothing is exported from a routing with this fault: {fault}.")
    if rule.lane_count > MAX_DATA_LANES or len(rule.turn_lanes) > SERVICE_LEVELS:
        raise InputError(
            f"this routing needs {rule.lane_count} lanes and {len(rule.turn_lanes)} SLs, and "
            f"InfiniBand has {MAX_DATA_LANES} and {SERVICE_LEVELS}. Route with fewer: see --lanes."
        )
    if rule.hop_lanes.any():
        raise InputError("InfiniBand cannot choose a lane by destination. Export another routing.")


def _configuration(design: RoutedFabric, folder: Path) -> str:
    fabric, lanes = design.fabric, design.routing.lane_rule.lane_count
    # OpenSM has no escapes, so a folder whose name it would misread is left out of the paths.
    place = folder if re.fullmatch(r"[^#\"'\n\r]{1,900}", str(folder)) else Path()
    settings: dict[str, object] = {
        "routing_engine": "file,no_fallback",
        "lfts_file": place / "lfts.dump",
        "lmc": fabric.host_addresses["lmc"].max(),
    }
    if fabric.switch_addresses["lmc"].any():
        settings["lmc_esp0"] = "TRUE"
    if lanes > 1:
        settings |= {
            "qos": "TRUE",
            "qos_policy_file": place / "qos-policy.conf",
            "qos_max_vls": lanes,
            "qos_sl2vl": ",".join(str(level % lanes) for level in range(SERVICE_LEVELS)),
            # By default lane 0 alone has high priority; give all lanes equal shares.
            "qos_high_limit": 0,
            "qos_vlarb_high": "0:0",
            "qos_vlarb_low": ",".join(f"{lane}:64" for lane in range(lanes)),
        }
    return "".join(f"{key} {value}\n" for key, value in settings.items())
