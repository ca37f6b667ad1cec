"""Fill the folder from which OpenSM runs optnet: the library, the engine and the settings."""

import os
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np

from optnet.compile_cache import cache_root
from optnet.designs.archive import save_design
from optnet.errors import InputError
from optnet.files.writing import cannot_write, replacing
from optnet.infiniband import settings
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
from optnet.live.request import PluginRequest, check_site, engine_options
from optnet.routing.tables import SERVICE_LEVELS

START_SECONDS = 15  # in the timeout, for the engine to start in
_PYTHONS_VARIABLES = ("PATH", "PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH", "HOME", "LANG")


def install(request: PluginRequest, folder: Path) -> tuple[EngineOptions, list[str]]:
    """Return the engine's options, and notes on the site's settings."""
    folder, site = folder.resolve(), request.site
    options, design = engine_options(request)
    check_site(site, options)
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
        if not _routes_alike(folder, options):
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


def _check_folder(folder: Path) -> None:
    if folder.is_dir() and any(folder.iterdir()) and not (folder / LIBRARY).exists():
        raise InputError(f"{folder}: holds other files. Give a new folder, which becomes private.")


def _routes_alike(folder: Path, new: EngineOptions) -> bool:
    """Whether the routings that the folder remembers still hold."""
    try:
        old = read_options(folder)
    except (OSError, ValueError):
        return False
    return (old.lanes, old.routing) == (new.lanes, new.routing)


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
