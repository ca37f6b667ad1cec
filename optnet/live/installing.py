"""Fill the folder from which OpenSM runs optnet: the library, the engine and the settings."""

import json
import os
import re
import shlex
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from optnet.designs.archive import BEST, save_design
from optnet.helpers.compiling.cache import CACHE_ROOT
from optnet.helpers.errors import InputError
from optnet.helpers.files.writing import cannot_write
from optnet.live.compiling import compile_library
from optnet.live.options import (
    ANSWER,
    CURRENT,
    FOUND,
    LIBRARY,
    LOG,
    NEXT,
    OPTIONS,
    PROGRAM,
    ROUTINGS_FILE,
    EngineOptions,
    read_options,
)
from optnet.live.request import PluginRequest, check_site, engine_options
from optnet.opensm.export import settings
from optnet.opensm.export.settings import CONFIGURATION, NAMES_BY_KEY
from optnet.opensm.lmc import lmc_for
from optnet.opensm.site import Site
from optnet.routing.tables import SERVICE_LEVELS
from optnet.store.file_list import Origin
from optnet.store.folders import HIDDEN, OutputFolder

DROP_IN = "systemd-drop-in.conf"
_BY_KIND_OF_PORT = re.compile(r"qos_(?:ca|sw0|swe|rtr)_(\w+)")
_PYTHONS_VARIABLES = ("PATH", "PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH", "HOME", "LANG")


def install(
    request: PluginRequest, folder: Path, inputs: Collection[Path] = ()
) -> tuple[EngineOptions, list[str]]:
    """Write the plug-in's folder. Return the engine's options, and notes on the site's settings."""
    folder, site = folder.resolve(), request.site
    options, design = engine_options(request)
    check_site(site, options)
    _check_folder(folder)
    library = compile_library(request.headers, request.timeout)
    copies = site.files_out_of_place()
    place = settings.place_in_settings(folder)
    ours = _opensm_settings(options, site, folder)
    ours |= {key: place / NAMES_BY_KEY[key] for key in copies}
    files = {
        LIBRARY: library,
        PROGRAM: os.fsencode(_engine_script()),
        OPTIONS: options.model_dump_json(indent=2).encode(),
        CONFIGURATION: settings.configuration(ours, site).encode(),
        DROP_IN: os.fsencode(_drop_in(folder)),
    }
    files |= {NAMES_BY_KEY[key]: file.content for key, file in copies.items()}
    out = OutputFolder(folder, "plugin", inputs)
    keeps_routings = _stored_routings_hold(folder, options)
    with _private_files(), out.claimed(), out.writing([*NAMES_BY_KEY.values()]) as draft:
        draft.is_one_step = True
        if design and Path(str(request.routing)).resolve() != folder / NEXT:
            save_design(design, draft / NEXT)
        for name, content in files.items():
            (draft / name).touch(0o700 if name == PROGRAM else 0o600)
            (draft / name).write_bytes(content)
    try:
        folder.chmod(0o700)
        if not keeps_routings:
            for stale in (ROUTINGS_FILE, ANSWER, CURRENT / BEST, FOUND / BEST):
                (folder / stale).unlink(missing_ok=True)
    except OSError as error:
        raise cannot_write(folder, error) from None
    return options, settings.replaced_settings(ours, site)


@contextmanager
def _private_files() -> Iterator[None]:
    """Make the files that are created meanwhile readable by their owner alone."""
    before = os.umask(0o077)
    try:
        yield
    finally:
        os.umask(before)


def _check_folder(folder: Path) -> None:
    """Refuse a folder that holds files, unless it is an earlier plug-in's."""
    has_files = folder.is_dir() and any(path.name != HIDDEN for path in folder.iterdir())
    if has_files and OutputFolder(folder).origin(OPTIONS) in (Origin.ABSENT, Origin.FOREIGN):
        raise InputError(f"{folder}: holds other files. Give a new folder, which becomes private.")


def _stored_routings_hold(folder: Path, new: EngineOptions) -> bool:
    """Whether the routings that the folder remembers are still right under the new options."""
    try:
        old = read_options(folder)
    except (OSError, ValueError):
        return False
    return (old.lanes, old.routing, old.one_way) == (new.lanes, new.routing, new.one_way)


def _opensm_settings(options: EngineOptions, site: Site, folder: Path) -> settings.Settings:
    """The settings that make OpenSM use the plug-in, and that replace the site's."""
    others = (
        site.settings["event_plugin_name"].value if "event_plugin_name" in site.settings else ""
    )
    plugins = dict.fromkeys([*others.replace(",", " ").split(), "optnet"])
    ours: settings.Settings = {
        "event_plugin_name": " ".join(plugins),
        "routing_engine": "optnet,no_fallback",  # OpenSM's own can deadlock with multicast
        "use_ucast_cache": "FALSE",  # or OpenSM would not ask at every heavy sweep
    }
    if options.lanes > 1:
        lanes = ",".join(map(str, np.arange(SERVICE_LEVELS) % options.lanes))
        ours |= {"qos": "TRUE", "qos_sl2vl": lanes, **settings.equal_arbitration(options.lanes)}
        # These lay idle without QoS, and would now overrule ours.
        ours["qos_policy_file"] = settings.place_in_settings(folder) / "no-policy"
        for key in filter(None, map(_BY_KIND_OF_PORT.fullmatch, site.settings)):
            general = f"qos_{key[1]}"
            if general in ours:
                ours[key[0]] = ours[general]
    if (lmc := lmc_for(site, options.paths or 1)).is_raised:
        ours["lmc"] = lmc.value
    return ours


def _drop_in(folder: Path) -> str:
    """The text of a drop-in for Debian's opensm@.service that starts OpenSM with the plug-in.

    systemd expands % everywhere, and $ in commands, so both are doubled.
    """
    place = json.dumps(str(folder), ensure_ascii=False)[1:-1].replace("%", "%%")
    settings_file = f"{place.replace('$', '$$')}/{CONFIGURATION}"
    return (
        f'[Service]\nEnvironment="LD_LIBRARY_PATH={place}"\nRestart=on-failure\nExecStart=\n'
        f'ExecStart=/usr/sbin/opensm -F "{settings_file}" --guid %I '
        "--log_file /var/log/opensm.%I.log\n"
    )


def _engine_script() -> str:
    """The text of the shell script by which the library starts the engine.

    It sets the environment, since that of OpenSM as a service would find neither this Python nor
    its cache.
    """
    variables = {name: os.environ[name] for name in _PYTHONS_VARIABLES if name in os.environ}
    variables |= {"NUMBA_CACHE_DIR": str(CACHE_ROOT.resolve()), "OPENBLAS_NUM_THREADS": "1"}
    exports = "".join(f"export {name}={shlex.quote(text)}\n" for name, text in variables.items())
    return (
        f'#!/bin/sh\numask 077\nfolder="${{0%/*}}"\nexec >> "$folder/{LOG}" 2>&1\n{exports}'
        f'exec {shlex.quote(sys.executable)} -P -m optnet.live "$folder"\n'
    )
