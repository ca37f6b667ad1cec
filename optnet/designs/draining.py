"""Drain a command's fabric by `--drained`, and by the site's root_guid_file."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from optnet.designs.archive import BEST, load_design
from optnet.designs.earlier_run import EarlierRun
from optnet.designs.loading import run_folder_named
from optnet.designs.plugin_facts import PluginFacts, load_plugin_facts
from optnet.helpers.errors import InputError
from optnet.helpers.quantities import some_of
from optnet.network.drained_fabric import drained_like, drained_links_of, whole_of
from optnet.network.drains import Drain, DrainedPart, FoundPart, drain, read_drained
from optnet.network.fabric import Fabric
from optnet.network.naming import no_such_switch
from optnet.opensm.roots import parts_left_out_of_roots, unknown_roots
from optnet.store.run_inputs import is_input_of

BACK_IN_USE = "With that list it will move routes back there, which what-if does not count."


def checked_drain(
    fabric: Fabric, file: Path | None, earlier: EarlierRun, site: Path | None = None
) -> tuple[Drain, list[str]]:
    """Drain the parts that `file` lists, and those that `site` leaves out of its roots.

    Also return notes on what is drained. A part that cannot be drained is an InputError. So is one
    that the fabric lacks, since a misspelt switch would go on carrying traffic. It only gets a
    note if the `earlier` run shows that it has been pulled. If that run is a plug-in's
    state/current, the plug-in's roots hold, and so does its list unless `file` replaces it.
    """
    plugin = earlier.plugin
    plugins_list = [*plugin.drained, *plugin.pulled] if plugin else []
    listed = read_drained(file) if file else plugins_list
    roots = earlier.root_guid_file(site)
    left_out = parts_left_out_of_roots(fabric, roots) if roots else []
    done = drain(fabric, [*listed, *left_out])
    done.check()

    notes = []
    of_file, of_roots = done.parts[: len(listed)], done.parts[len(listed) :]
    if names := _names(one for one in of_file if one.is_drained):
        notes.append(f"Drained, as {file or 'the list of the plug-in'} says: {names}.")
    if names := _names(of_roots):
        notes.append(f"Drained, as under the site's own engine, since {roots} leaves out: {names}.")
        if roots and (
            unknown := unknown_roots(roots, fabric.switch_addresses["node_guid"].tolist())
        ):
            notes.append(f"{roots} lists {unknown}, which no switch here has. Is it misspelt?")
    if file and (absent := [one for one in of_file if one.is_absent]):
        for found in absent:
            if not _was_pulled(found.part, file, earlier):
                _refuse_absent(fabric, found)
        notes.append(f"Listed in {file}, and pulled by now: {_names(absent)}.")
    if plugin and (names := _names(_back_in_use(plugin, done))):
        notes.append(f"The plug-in has drained, and {file} leaves out: {names}. {BACK_IN_USE}")
    return done, notes


def drained_for_routing(
    fabric: Fabric, file: Path | None, earlier: EarlierRun, site: Path | None
) -> Fabric:
    """Return the fabric that a search of routes may use, with notes on what is drained."""
    done, notes = checked_drain(fabric, file, earlier, site)
    if not notes:
        return fabric
    return replace(done.fabric, notes=(*fabric.notes, *notes))


def drained_as_in_run(fabric: Fabric, routing: str) -> Fabric:
    """Return the fabric with the links drained that the run folder `routing` has drained.

    It is returned as it is if `routing` names no such run on the same cabling.
    """
    run = run_folder_named(routing)
    if run is None or not (run / BEST).is_file():
        return fabric
    drained = drained_like(fabric, load_design(run).fabric)
    if not len(drained_links_of(drained)):
        return fabric
    if load_plugin_facts(run):
        note = "What the plug-in has drained stays drained."
    else:
        note = f"What {run} drained stays drained. To use it again, run optnet route --from {run}."
    return replace(drained, notes=(*fabric.notes, note))


def _names(parts: Iterable[FoundPart]) -> str:
    """Name the first few parts, each once."""
    return some_of(list(dict.fromkeys(one.name for one in parts)))


def _back_in_use(plugin: PluginFacts, done: Drain) -> list[FoundPart]:
    """The parts of the plug-in's list that this drain no longer takes out of use."""
    still_drained = {int(channel) for found in done.parts for channel in found.channels}
    before = drain(done.whole, plugin.drained).parts
    return [found for found in before if not still_drained.issuperset(found.channels.tolist())]


def _was_pulled(part: DrainedPart, file: Path, earlier: EarlierRun) -> bool:
    """Tell whether the earlier run's fabric had a part, or that run has accepted its line."""
    if earlier.folder is None:
        return False
    if is_input_of(earlier.folder, file):
        return True
    if earlier.plugin and earlier.plugin.knows_as_pulled(part):
        return True
    (found,) = drain(whole_of(load_design(earlier.folder).fabric), [part]).parts
    return not found.is_absent


def _refuse_absent(fabric: Fabric, found: FoundPart) -> None:
    """Raise an InputError that offers the nearest name, or the ports that have a link."""
    if found.switch is None:
        fault = no_such_switch(fabric, _likeliest_name(fabric, found.part))
    else:
        ports = ", ".join(str(port) for port, _ in fabric.neighbours[found.switch])
        fault = f"{found.name} has no cable. Ports that lead to a switch: {ports or 'none'}."
    raise InputError(f"{found.part.place}: {fault} If it has been pulled, take the line out.")


def _likeliest_name(fabric: Fabric, part: DrainedPart) -> str:
    """Return the whole line if switches have names of that shape, or else what precedes a port."""
    shapes = {re.sub(r"\d+", "0", name).casefold() for name in fabric.switch_names}
    is_one_name = re.sub(r"\d+", "0", part.whole_name).casefold() in shapes
    return part.whole_name if part.whole_name and is_one_name else part.switch
