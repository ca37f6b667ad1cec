"""Which files are optnet's, in a folder that has no list of them, as those of formats 1 to 3.

A file counts only if it has the very form that a release wrote, and agrees with the others that
say the same thing. In doubt it does not count, and so it is kept.
"""

import csv
import json
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np

from optnet.helpers.errors import InputError
from optnet.helpers.files.inputs import noting_inputs
from optnet.network.fabric import Fabric
from optnet.network.reading import read_fabric
from optnet.opensm.formats.dumps import read_path_levels
from optnet.opensm.formats.lfts import read_lfts
from optnet.opensm.formats.policy import read_policy


def _lines(*forms: str) -> str:
    """Return a pattern for any number of lines, each of which has one of the `forms`."""
    return "(?:" + "|".join(f"{form}\n" for form in forms) + ")*+"


_GUID = "0x[0-9a-f]{16}"
_TABLES = _lines(
    rf"Unicast lids \[0-\d+\] of switch Lid \d+ guid {_GUID} :",
    rf"0x[0-9a-f]{{4}} \d{{3}} # portguid {_GUID}",
)
_EQUAL_LANES = r"qos_high_limit 0\nqos_vlarb_high 0:0\nqos_vlarb_low 0:64(?:,\d+:64)*\n"
_EXPORT = {
    "fabric.net": _lines(r"(?:switch|ca)guid=0x\w+", r"(?:Switch\t|Ca\t|\[)\d+[ \]].*", ""),
    "lfts.dump": _TABLES,
    "guid-lfts.dump": _TABLES,
    "qos-policy.conf": (
        rf"(?:port-groups\n(?:port-group\nname: g\d+\n(?:port-guid: {_GUID}(?:, ?{_GUID})*\n)+"
        r"end-port-group\n)++end-port-groups\n)?qos-levels\n"
        r"(?:qos-level\nname: (?:DEFAULT\nsl: 0|sl(\d+)\nsl: \1)\nend-qos-level\n)+end-qos-levels\n"
        r"(?:qos-match-rules\n(?:qos-match-rule\nsource: g\d+\ndestination: g\d+(?:, ?g\d+)*\n"
        r"qos-level-name: sl\d+\nend-qos-match-rule\n)++end-qos-match-rules\n)?"
    ),
    "opensm.conf": (
        r"routing_engine file,no_fallback\nlfts_file (.*?)"
        r"(?:lfts\.dump\n|guid-lfts\.dump\nuse_ucast_cache FALSE\n"
        r"hop_weights_file \1hop-weights\.conf\n)lmc \d\n(?:lmc_esp0 TRUE\n)?"
        r"(?:qos TRUE\nqos_policy_file \1qos-policy\.conf\nqos_max_vls \d+\n"
        rf"qos_sl2vl 0,1(?:,\d+){{14}}\n{_EQUAL_LANES})?"
        r"(?:sm_sl \d+\n)?(?:partition_config_file \1partitions\.conf\n)?"
    ),
    "hop-weights.conf": _lines(rf"{_GUID} \d+ \d+"),
    "ibdmchk/subnet.lst": _lines(r"\{ .* \} PHY=4x LOG=ACT SPD=2\.5"),
    "ibdmchk/unicast.fdbs": _lines(
        f"dump_ucast_routes: Switch {_GUID}",
        "LID    : Port : Hops : Optimal",
        r"0x[0-9A-F]{4} : \d{3}  : 00   : yes",
    ),
    "ibdmchk/multicast.fdbs": _lines(
        "", f"Switch {_GUID}", r"LID    : Out Port\(s\)", "0xC000 :.*"
    ),
    "ibdmchk/paths.psl": _lines(rf"{_GUID} \d+ \d+"),
    "ibdmchk/sl2vl.txt": _lines(rf"{_GUID} \d+ \d+(?: 0x[0-9a-f]{{2}}){{8}}"),
}
_PARTITIONS = r"Default=0x7fff,ipoib,sl=\d+ : ALL=full, SELF=full;\n"
_PLUGIN = {
    "engine.json": r'\{\n  "lanes": \d+,\n  "routing": (?s:.*)"multicast_level": \d+\n\}',
    "engine": r"#!/bin/sh\numask 077\nfolder=.*\nexec >.*\n(?:export .*\n)*exec .*\.live .*\n",
    "liboptnet.so": r"\x7fELF(?s:.*)optnet(?s:.*)",
    "opensm.conf": (
        r"event_plugin_name optnet\nrouting_engine optnet,nue,no_fallback\nnue_max_num_vls 1\n"
        r"nue_include_switches TRUE\nuse_ucast_cache FALSE\n"
        rf"(?:qos TRUE\nqos_sl2vl .*\n{_EQUAL_LANES})?(?:partition_config_file .*\n)?"
    ),
}
_PAGE = (
    r'<!doctype html>\n<html lang="en">\n(?s:.*?)href="data:,">\n(?s:.*)</main>\n</body>\n</html>'
)
_PICTURE = r'<\?xml (?s:.*?)<dc:title>Matplotlib v(?s:.*)<g id="figure_1">\n(?s:.*)\n</svg>\n'
_DOCUMENTS = {
    "campaign.json": "campaign",
    "result.json": "status",
    "baselines/index.json": "figures",
    "sweep.json": "campaign",
    "study.json": "steps",
    "what-if.json": "steps",
}
_DESIGNS = ("best.npz", "*/best.npz", "baselines/*/best.npz", "front/*/best.npz")
_PICTURES = ("node.svg", "sweep.svg", "convergence.svg", "partitions.svg", "report/*.svg")
_LOSSES = "name,hosts_cut_off,max_load,slowdown,fits_lanes"
_HEADERS = {
    "front/front.csv": "design,.*",
    "sweep.csv": ".*,design,status,.*",
    "summary.csv": "driver,found,mean,interval,gain,gain_interval,.*",
    "runs.csv": "driver,seed,.*,evaluations,seconds,status",
    "convergence.csv": "driver,(evaluations|simulated cycles),mean,interval",
    "*/jobs.csv": "job,submitted,hosts,duration,started,slowdown,slowdown_alone",
    "*/allocations.csv": "job,host",
    "what-if-links.csv": _LOSSES,
    "what-if-switches.csv": _LOSSES,
    "report/*.csv": "(design|evaluation|in|source|switch|routing|job|links),.*",
}


def recognised_files(folder: Path) -> list[str]:
    """List the files in `folder` that have the very form in which an earlier release wrote them."""
    with noting_inputs():  # What is read for this is no input of the command.
        found = [*_result_files(folder), *_export_files(folder), *_plugin_files(folder)]
    return list(dict.fromkeys(str(path.relative_to(folder)) for path in found))


def _result_files(folder: Path) -> Iterator[Path]:
    """Yield the documents, designs, pictures, tables and page of a run or an analysis."""
    documents = [folder / name for name, key in _DOCUMENTS.items() if _has_key(folder / name, key)]
    # A comparison of drivers had no document of its own at first.
    if not (documents or any(folder.glob("random-*/campaign.json"))):
        return
    yield from documents
    yield from (path for one in _DESIGNS for path in folder.glob(one) if _is_design(path))
    yield from (path for one in _PICTURES for path in folder.glob(one) if _has_form(path, _PICTURE))
    for pattern, header in _HEADERS.items():
        yield from (path for path in folder.glob(pattern) if _is_table(path, header))
    yield from _matching(folder, {"report.html": _PAGE})
    yield from _rankfile(folder)


def _rankfile(folder: Path) -> Iterator[Path]:
    """Yield the rankfile, if it gives the ranks of Slurm's hostfile one core each, in turn."""
    rankfile, hostfile = folder / "rankfile", folder / "slurm-hostfile"
    if not (rankfile.is_file() and hostfile.is_file()):
        return
    taken: defaultdict[bytes, Iterator[int]] = defaultdict(count)
    lines = (
        b"rank %d=%s slot=%d\n" % (rank, node, next(taken[node]))
        for rank, node in enumerate(hostfile.read_bytes().split())
    )
    if rankfile.read_bytes() == b"".join(lines):
        yield rankfile


def _export_files(folder: Path) -> Iterator[Path]:
    """Yield the files of an export to OpenSM, but for those that disagree with each other."""
    found = _matching(folder, _EXPORT)
    if folder / "fabric.net" not in found:
        return
    with suppress(InputError):
        fabric = read_fabric(folder / "fabric.net")
        tables = [path for path in found if path.suffix == ".dump" or path.name == "unicast.fdbs"]
        if len({read_lfts(path, fabric).ports[0].tobytes() for path in tables}) > 1:
            found = [path for path in found if path not in tables]
        policy, paths = folder / "qos-policy.conf", folder / "ibdmchk/paths.psl"
        if policy in found and paths in found and not _same_layers(policy, paths, fabric):
            found = [path for path in found if path not in (policy, paths)]
        yield from found
        yield from _partitions(folder, found)


def _same_layers(policy: Path, paths: Path, fabric: Fabric) -> bool:
    """Whether a QoS policy and a file of paths group the pairs alike, by any SL numbers."""
    hosts = slice(fabric.host_count)
    end_class, levels, *_ = read_policy(policy).levels_on(fabric)
    ours = levels[np.ix_(end_class[hosts], end_class[hosts])].astype(int)
    theirs = read_path_levels(paths, fabric)[0][0][hosts, hosts]
    return len(np.unique(ours * 256 + theirs)) == len(np.unique(ours)) == len(np.unique(theirs))


def _plugin_files(folder: Path) -> Iterator[Path]:
    """Yield the files that `optnet plugin` wrote, if the folder is the plug-in's."""
    if folder / "engine.json" in (found := _matching(folder, _PLUGIN)):
        yield from found
        yield from _partitions(folder, found)
        offered = folder / "next/best.npz"
        if _is_design(offered) and not offered.with_name("campaign.json").exists():
            yield offered


def _partitions(folder: Path, found: list[Path]) -> list[Path]:
    """Return the folder's `partitions.conf`, if it has our form and `opensm.conf` names it."""
    settings = folder / "opensm.conf"
    is_named = settings in found and b"partition_config_file" in settings.read_bytes()
    return _matching(folder, {"partitions.conf": _PARTITIONS}) if is_named else []


def _matching(folder: Path, forms: dict[str, str]) -> list[Path]:
    """Return the files named in `forms` whose whole content matches their pattern."""
    return [folder / name for name, form in forms.items() if _has_form(folder / name, form)]


def _has_form(path: Path, form: str) -> bool:
    """Whether `path` is a file whose whole content matches the pattern `form`."""
    return path.is_file() and re.fullmatch(form.encode(), path.read_bytes()) is not None


def _has_key(path: Path, key: str) -> bool:
    """Whether `path` is a JSON document with a format number and with `key`."""
    with suppress(OSError, ValueError, AttributeError):
        return json.loads(path.read_bytes()).keys() >= {"format", key}
    return False


def _is_design(path: Path) -> bool:
    """Whether `path` is a NumPy archive with a header, as a stored design is."""
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return "header.npy" in archive.namelist()
    return False


def _is_table(path: Path, header: str) -> bool:
    """Whether `path` is a CSV file with that header, our line ends, and rows of equal length."""
    if not _has_form(path, rf"{header}\r\n(?:.*\r\n)*+"):
        return False
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        return len(set(map(len, csv.reader(file)))) == 1
