"""Fill the folder from which OpenSM runs optnet: the library, the engine and the settings."""

import os
import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from optnet.compile_cache import cache_root
from optnet.designs.adaptive import routing_name
from optnet.designs.archive import load_design, save_design
from optnet.designs.design import Design
from optnet.designs.routings import ROUTINGS, TABLE_ROUTINGS
from optnet.errors import InputError, located, suggest
from optnet.files.writing import cannot_write, replacing
from optnet.infiniband import settings
from optnet.infiniband.export import Deployment, check_deployable
from optnet.infiniband.settings import CONFIGURATION, PARTITIONS
from optnet.infiniband.site import Site
from optnet.live.compiling import FALLBACK, compile_library
from optnet.live.options import (
    LIBRARY,
    LOG,
    NEXT,
    OPTIONS,
    PROGRAM,
    STATE,
    EngineOptions,
    read_options,
)
from optnet.live.repairs import fitted
from optnet.network.options import Spec
from optnet.routing.dragonfly.schemes import SCHEMES
from optnet.routing.tables import SERVICE_LEVELS, USUAL_DATA_LANES

LIVE_ROUTINGS = ("ftree", "updown", "lash", "minhop", *SCHEMES)
LONG_SECONDS = 60
START_SECONDS = 15  # in the timeout, for the engine to start in
_PYTHONS_VARIABLES = ("PATH", "PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH", "HOME", "LANG")


@dataclass(frozen=True)
class PluginRequest:
    lanes: int | None
    routing: str | None
    seconds: float
    long_seconds: float | None
    settle_seconds: float
    allocations: Path | None
    timeout: float | None
    site: Site
    headers: Path


def install(request: PluginRequest, folder: Path) -> tuple[EngineOptions, list[str]]:
    """Return the engine's options, and notes on the site's settings."""
    folder, site = folder.resolve(), request.site
    options, design = _options(request)
    _check_site(site, options)
    _check_folder(folder)
    timeout = request.timeout or START_SECONDS + 2 * request.seconds
    library = compile_library(request.headers, timeout)
    ours = _settings(options, site, folder)
    files = {
        LIBRARY: library,
        PROGRAM: os.fsencode(_program()),
        OPTIONS: options.model_dump_json(indent=2).encode(),
        CONFIGURATION: settings.configuration(ours, site).encode(),
    }
    if options.multicast_level:
        files[PARTITIONS] = settings.partitions(options.multicast_level).encode()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o700)
        if (folder / OPTIONS).exists() and _routes_otherwise(read_options(folder), options):
            shutil.rmtree(folder / STATE, ignore_errors=True)
        if design:
            save_design(design, folder / NEXT)
        for name, content in files.items():
            with replacing(folder / name, "wb") as file:
                file.write(content)
                os.fchmod(file.fileno(), 0o700 if name == PROGRAM else 0o600)
    except OSError as error:
        raise cannot_write(folder, error) from None
    return options, settings.replaced_settings(ours, site)


def _options(request: PluginRequest) -> tuple[EngineOptions, Design | None]:
    routing, design, level = request.routing, None, 0
    long_seconds = request.long_seconds
    if long_seconds is None:
        long_seconds = LONG_SECONDS if request.allocations or not routing else 0
    if request.allocations and not long_seconds:
        raise InputError("--allocations needs the long search. Give --search more than 0.")
    lanes = request.lanes or (USUAL_DATA_LANES if routing else 1)
    with located("--routing"):
        if routing and routing_name(routing) in ROUTINGS:
            _check_name(routing)
        elif routing and Path(routing).is_dir():
            design, routing = load_design(routing), None
            lanes, level = _room_for(design, request.lanes, bool(request.site.partitions))
        elif routing and Path(routing).is_file():
            routing = str(Path(routing).resolve())
        elif routing:
            known = [*LIVE_ROUTINGS, "a run folder", "a file of tables"]
            raise InputError(f"there is no '{routing}'. {suggest(routing, known)}")
    if routing and long_seconds:
        raise InputError("--routing fixes the routes. Drop it, or --search and --allocations.")
    return EngineOptions(
        lanes=lanes,
        routing=routing,
        seconds=request.seconds,
        long_seconds=long_seconds,
        settle_seconds=request.settle_seconds,
        allocations=str(request.allocations.resolve()) if request.allocations else None,
        multicast_level=level,
    ), design


def _check_name(routing: str) -> None:
    if (name := routing_name(routing)) not in LIVE_ROUTINGS:
        raise InputError(f"{name} cannot run in OpenSM. Choose from: {', '.join(LIVE_ROUTINGS)}.")
    Spec(routing, TABLE_ROUTINGS, "routing").integer("lanes", 0)


def _room_for(design: Design, lanes: int | None, has_partitions: bool) -> tuple[int, int]:
    """The lanes to allow, and the SL for multicast that leaves the design its own."""
    if design.adapts:
        raise InputError("an adaptive routing cannot run in OpenSM. Give one with tables.")
    check_deployable(design, Deployment(lanes))
    most = lanes or max(USUAL_DATA_LANES, design.routing.lane_rule.lane_count)
    for subnet in fitted(design, most):
        is_plain = subnet.lane_count == 1
        return lanes or (1 if is_plain else most), 0 if has_partitions else subnet.multicast_levels[
            0
        ]
    raise InputError(f"multicast does not fit beside it on {most} lanes. Give more --lanes.")


def _check_site(site: Site, options: EngineOptions) -> None:
    """With several lanes the engine sets every SL and lane, and would undo the site's."""
    places = [one.place for one in site.partitions if one.multicast_levels != {0}]
    places += [site.settings["qos"].place] if site.uses_qos else []
    if options.lanes > 1 and places:
        raise InputError(
            f"{places[0]}: the site has SLs of its own, which {options.lanes} lanes would replace. "
            "Give --lanes 1, whose routes are safe on any SL."
        )


def _check_folder(folder: Path) -> None:
    if folder.is_dir() and any(folder.iterdir()) and not (folder / LIBRARY).exists():
        raise InputError(f"{folder}: holds other files. Give a new folder, which becomes private.")


def _routes_otherwise(old: EngineOptions, new: EngineOptions) -> bool:
    return (old.lanes, old.routing) != (new.lanes, new.routing)


def _settings(options: EngineOptions, site: Site, folder: Path) -> settings.Settings:
    others = (
        site.settings["event_plugin_name"].value if "event_plugin_name" in site.settings else ""
    )
    plugins = dict.fromkeys([*others.replace(",", " ").split(), "optnet"])
    ours: settings.Settings = {
        "event_plugin_name": " ".join(plugins),
        "routing_engine": f"optnet,{FALLBACK},no_fallback",
        "nue_max_num_vls": 1,
        "nue_include_switches": "TRUE",
        "use_ucast_cache": "FALSE",  # or OpenSM would not ask at every heavy sweep
    }
    if options.lanes > 1:
        lanes = ",".join(map(str, np.arange(SERVICE_LEVELS) % options.lanes))
        ours |= {"qos": "TRUE", "qos_sl2vl": lanes, **settings.equal_arbitration(options.lanes)}
    if options.multicast_level:
        ours["partition_config_file"] = settings.place_in_settings(folder) / PARTITIONS
    return ours


def _program() -> str:
    """OpenSM's own environment, as a service, would find neither this Python nor its cache."""
    variables = {name: os.environ[name] for name in _PYTHONS_VARIABLES if name in os.environ}
    variables |= {"NUMBA_CACHE_DIR": str(cache_root().resolve()), "OPENBLAS_NUM_THREADS": "1"}
    exports = "".join(f"export {name}={shlex.quote(text)}\n" for name, text in variables.items())
    return (
        f'#!/bin/sh\numask 077\nfolder="${{0%/*}}"\nexec >> "$folder/{LOG}" 2>&1\n{exports}'
        f'exec {shlex.quote(sys.executable)} -P -m optnet.live "$folder"\n'
    )
