"""A design in one NumPy archive, with no pickles."""

import json
import zipfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from optnet.errors import InputError
from optnet.evaluators.routings import route_with
from optnet.files.writing import replacing
from optnet.network.fabric import Fabric
from optnet.network.layouts import Dragonfly, Grid, TwinTorus
from optnet.routing.adaptive_design import AdaptiveDesign
from optnet.routing.design import Design
from optnet.routing.froots import FrootsDesign
from optnet.routing.tables import LaneRule, Routing
from optnet.routing.twin_design import TwinDesign

FORMAT = 1
_FABRIC_ARRAYS = (
    "links",
    "host_switch",
    "host_port",
    "computes",
    "switch_addresses",
    "host_addresses",
)
_FABRIC_TEXTS = ("switch_names", "host_names", "notes")


def check_format(version: int, path: Path) -> None:
    if version > FORMAT:
        raise InputError(
            f"{path}: format {version} is newer than this optnet's {FORMAT}. Upgrade optnet."
        )


def save_design(design: Design, path: Path) -> None:
    header, arrays = _twin_parts(design) if isinstance(design, TwinDesign) else _table_parts(design)
    with replacing(path, "wb") as file:
        np.savez(file, header=json.dumps({"format": FORMAT, **header}).encode(), **arrays)


def _twin_parts(design: TwinDesign) -> tuple[dict[str, Any], dict[str, Any]]:
    """Its configuration alone: the network may be far too large to build."""
    arrays = {"cards": design.layout.cards, "route_counts": design.route_counts}
    return {"twin_radices": design.layout.radices}, arrays


def _table_parts(design: Design) -> tuple[dict[str, Any], dict[str, Any]]:
    fabric = cabled_fabric(design)
    header = {
        "adaptive": design.spec if isinstance(design, AdaptiveDesign) else None,
        "name": fabric.name,
        "layout": asdict(fabric.layout) if isinstance(fabric.layout, Grid | Dragonfly) else None,
        **{key: getattr(fabric, key) for key in _FABRIC_TEXTS},
    }
    arrays = {
        key: getattr(fabric, key) for key in _FABRIC_ARRAYS
    } | design.routing.lane_rule._asdict()
    if isinstance(design, FrootsDesign):
        arrays["leaf_layers"] = design.leaf_layers
    return header, arrays | {"ports": design.routing.ports}


def load_design(run_folder: str | Path) -> Design:
    """The best design of a run."""
    path = Path(run_folder) / "best.npz"
    if not path.is_file():
        raise InputError(
            f"{run_folder}: holds no best.npz. Give the folder of a run with a result."
        )
    try:
        with np.load(path) as archive:
            header = json.loads(archive["header"].item())
            check_format(header["format"], path)
            if "twin_radices" in header:
                layout = TwinTorus(tuple(header["twin_radices"]), archive["cards"])
                return TwinDesign(layout, archive["route_counts"])
            fields = {key: archive[key] for key in _FABRIC_ARRAYS}
            fields |= {key: tuple(header[key]) for key in _FABRIC_TEXTS}
            fabric = Fabric(name=header["name"], layout=_layout(header["layout"]), **fields)
            if header["adaptive"]:
                return route_with(fabric, header["adaptive"])
            rule = LaneRule._make(archive[key] for key in LaneRule._fields)
            routing = Routing(archive["ports"], rule)
            if "leaf_layers" in archive:
                return FrootsDesign(fabric, routing, archive["leaf_layers"])
            return Design(fabric, routing)
    except InputError:
        raise
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile):
        raise InputError(
            f"{path}: the file is damaged. Copy it again, or repeat the run."
        ) from None


def _layout(fields: dict | None) -> Grid | Dragonfly | None:
    if fields is None:
        return None
    return (
        Grid(tuple(fields["radices"]), fields["wraps"])
        if "radices" in fields
        else Dragonfly(tuple(fields["groups"]))
    )


def cabled_fabric(design: Design) -> Fabric:
    """The fabric as it was given, without the links that a physical escape ring adds."""
    return design.terrain.fabric if isinstance(design, AdaptiveDesign) else design.fabric
