"""Fill the folder from which OpenSM runs optnet: the library, the engine and the settings."""

import os
import shlex
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from optnet.designs.archive import BEST, save_design
from optnet.designs.loading import load_fabric
from optnet.helpers.compiling.cache import CACHE_ROOT
from optnet.helpers.errors import InputError
from optnet.helpers.files.writing import cannot_write, replacing
from optnet.live.compiling import compile_library, digest_of_sources
from optnet.live.installation import Installation
from optnet.live.layout import (
    ANSWER,
    CURRENT,
    DROP_IN,
    FABRIC,
    FOUND,
    INSTALLATION,
    LIBRARY,
    LOG,
    MANAGERS,
    NEXT,
    OPTIONS,
    PROGRAM,
    ROUTINGS_FILE,
    SETTINGS,
    STATE,
    SUBNET,
    SWEEP,
)
from optnet.live.opensm_settings import opensm_settings, sites_engines
from optnet.live.options import EngineOptions, read_options
from optnet.live.request import (
    PluginRequest,
    check_drained,
    check_drains_of_run,
    check_site,
    engine_options,
    subnets_lmc,
)
from optnet.live.unit import drop_in
from optnet.network.fabric import Fabric
from optnet.opensm.addresses import end_addresses
from optnet.opensm.export import settings
from optnet.opensm.export.settings import NAMES_BY_KEY
from optnet.opensm.lmc import Lmc
from optnet.opensm.site import USUAL_FOLDER, Site
from optnet.opensm.speed_support import notes_on_speeds
from optnet.store.file_list import Origin
from optnet.store.folders import HIDDEN, OutputFolder

_WRITTEN_WHILE_RUNNING = {FABRIC, LOG, MANAGERS, STATE, SWEEP}
_PYTHONS_VARIABLES = ("PATH", "PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH", "HOME", "LANG")


class Installed(NamedTuple):
    """What was put into the folder, and notes for the administrator."""

    options: EngineOptions
    lmc: Lmc
    sites_engines: list[str]  # which route if the library cannot be loaded
    notes: list[str]


def install(request: PluginRequest, folder: Path, inputs: Collection[Path] = ()) -> Installed:
    """Check the request, and write the plug-in's folder."""
    folder, site = folder.resolve(), request.site
    options, design = engine_options(request)
    check_site(site, options)
    lmc = subnets_lmc(site, options, design)
    _check_folder(folder)
    last_fabric = _last_fabric(folder)
    notes = check_drained(options, last_fabric)
    if design:
        check_drains_of_run(design, options, site)
    library = compile_library(request.headers, request.timeout)
    copies = site.files_out_of_place()
    place = settings.place_in_settings(folder)
    ours = opensm_settings(options, site, lmc, folder)
    ours |= {key: place / NAMES_BY_KEY[key] for key in copies}
    files = {
        LIBRARY: library,
        PROGRAM: os.fsencode(_engine_script()),
        OPTIONS: options.model_dump_json(indent=2).encode(),
        SETTINGS: settings.configuration(ours, site).encode(),
        DROP_IN: os.fsencode(drop_in(folder)),
        INSTALLATION: _installation(request.command, site).model_dump_json(indent=2).encode(),
    }
    files |= {NAMES_BY_KEY[key]: file.content for key, file in copies.items()}
    out = OutputFolder(folder, "plugin", inputs)
    keeps_routings = _stored_routings_hold(folder, options)
    with _private_files(), out.claimed():
        with out.writing([*NAMES_BY_KEY.values()]) as draft:
            draft.is_one_step = True
            if design and Path(str(request.routing)).resolve() != folder / NEXT:
                save_design(design, draft / NEXT)
            for name, content in files.items():
                (draft / name).touch(0o700 if name == PROGRAM else 0o600)
                (draft / name).write_bytes(content)
        if last_fabric and (folder / STATE).is_dir() and not (folder / SUBNET).exists():
            _record_subnet(folder, last_fabric)
    try:
        folder.chmod(0o700)
        if not keeps_routings:
            for stale in (ROUTINGS_FILE, ANSWER, CURRENT / BEST, FOUND / BEST):
                (folder / stale).unlink(missing_ok=True)
    except OSError as error:
        raise cannot_write(folder, error) from None
    if design:
        notes += notes_on_speeds(design.fabric)
    notes += settings.replaced_settings(ours, site)
    return Installed(options, lmc, sites_engines(site, lmc), notes)


def _installation(command: str, site: Site) -> Installation:
    """Return the record of what the folder is made from.

    A policy or partitions that OpenSM reads in their own place are left out, since it reads them
    again at every sweep.
    """
    copies = site.files_out_of_place()
    in_place = [file for key, file in site.files_by_key.items() if key not in copies]
    originals = {
        str(path): file.digest
        for path, file in site.files.items()
        if not any(file is one for one in in_place)
    }
    return Installation(
        command=command,
        sources=digest_of_sources(),
        # A site that has no settings yet would put them into the usual file.
        originals=originals or {str(USUAL_FOLDER / SETTINGS): ""},
        copies={NAMES_BY_KEY[key]: file.digest for key, file in copies.items()},
    )


def _last_fabric(folder: Path) -> Fabric | None:
    """Return the fabric of the folder's last sweep, or None if it has none that can be read."""
    if (folder / FABRIC).is_file():
        with suppress(InputError):
            return load_fabric(folder / FABRIC)
    return None


def _record_subnet(folder: Path, fabric: Fabric) -> None:
    """Give an earlier release's folder to the subnet that it has routed, as the library would."""
    with replacing(folder / SUBNET) as file:
        file.writelines(f"0x{guid:016x}\n" for guid in end_addresses(fabric)["port_guid"])


@contextmanager
def _private_files() -> Iterator[None]:
    """Make the files that are created meanwhile readable by their owner alone."""
    before = os.umask(0o077)
    try:
        yield
    finally:
        os.umask(before)


def _check_folder(folder: Path) -> None:
    """Refuse a folder that holds files, unless it is an earlier plug-in's.

    If a folder is removed under a running OpenSM, the engine makes it again, with only its state.
    """
    names = {path.name for path in folder.iterdir()} - {HIDDEN} if folder.is_dir() else set()
    is_only_state = names <= _WRITTEN_WHILE_RUNNING and (folder / ANSWER).is_file()
    is_plugins = OutputFolder(folder).origin(OPTIONS) not in (Origin.ABSENT, Origin.FOREIGN)
    if names and not (is_plugins or is_only_state):
        raise InputError(f"{folder}: holds other files. Give a new folder, which becomes private.")


def _stored_routings_hold(folder: Path, new: EngineOptions) -> bool:
    """Whether the routings that the folder remembers are still right under the new options."""
    try:
        old = read_options(folder)
    except (OSError, ValueError):
        return False
    return (old.lanes, old.routing, old.one_way) == (new.lanes, new.routing, new.one_way)


def _engine_script() -> str:
    """The text of the shell script by which the library starts the engine.

    It sets the environment, since that of OpenSM as a service would find neither this Python nor
    its cache. If the log cannot be written, the engine starts all the same.
    """
    variables = {name: os.environ[name] for name in _PYTHONS_VARIABLES if name in os.environ}
    variables |= {"NUMBA_CACHE_DIR": str(CACHE_ROOT.resolve()), "OPENBLAS_NUM_THREADS": "1"}
    exports = "".join(f"export {name}={shlex.quote(text)}\n" for name, text in variables.items())
    return (
        f'#!/bin/sh\numask 077\nfolder="${{0%/*}}"\nlog="$folder/{LOG}"\n'
        f'true >> "$log" && exec >> "$log" 2>&1\n{exports}'
        f'exec {shlex.quote(sys.executable)} -P -m optnet.live "$folder"\n'
    )
