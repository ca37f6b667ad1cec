"""What a site has set up already: its opensm.conf, with the policy and partitions that it names."""

import hashlib
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.helpers.files.inputs import digest_of
from optnet.helpers.files.text import place_in, read_text
from optnet.network.formats.ibnetdiscover import LANES_BY_CODE
from optnet.opensm.formats.policy import Policy, read_policy
from optnet.routing.tables import MAX_DATA_LANES, SERVICE_LEVELS
from optnet.traffic.compute_nodes import ComputeNodes

MAX_SETTINGS_BYTES = 2**24
DROP_LANE = 15
HIGHEST_LMC = 7
_DEFAULT_LANES = [*range(15), 7]
_DEFAULT_PKEY = 0x7FFF
USUAL_FOLDER = Path("/etc/opensm")  # whose files OpenSM reads without being told
POLICY_KEY = "qos_policy_file"
PARTITIONS_KEY = "partition_config_file"
_USUAL_NAMES = {POLICY_KEY: "qos-policy.conf", PARTITIONS_KEY: "partitions.conf"}
_ADAPTIVE = re.compile(r"\b(ar_\w+|dfp2?)\b")  # the engines of NVIDIA's subnet manager
_RANKS_FROM_ROOTS = re.compile(r"(ar_)?(ftree|updn)\b")


class SiteSetting(NamedTuple):
    """The value of one key of an opensm.conf, with its file and line."""

    value: str
    place: str


class SitePartition(NamedTuple):
    """A partition that the site defines, with its file and line and the SLs that it sets."""

    place: str
    is_default: bool
    level: int  # of its paths, where no policy says otherwise
    multicast_levels: set[int]


class SiteFile(NamedTuple):
    """One of the site's files as it was read, with the permissions that a copy should get."""

    content: bytes
    permissions: int

    @staticmethod
    def read(path: Path) -> "SiteFile":
        return SiteFile(path.read_bytes(), path.stat().st_mode & 0o666 | 0o600)

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    def write(self, path: Path) -> None:
        """Write a copy that is as private as the original, since that may hold the site's keys."""
        path.touch(self.permissions)
        path.write_bytes(self.content)


@dataclass(frozen=True)
class Site:
    """The settings of a site's subnet manager. `Site()` is a site with no settings of its own."""

    lines: list[str] = field(default_factory=list)
    settings: dict[str, SiteSetting] = field(default_factory=dict)  # those that have a value
    policy: Policy | None = None
    partitions: list[SitePartition] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    compute_nodes: ComputeNodes = field(default_factory=ComputeNodes)
    files: dict[Path, SiteFile] = field(default_factory=dict)  # opensm.conf first
    # The policy and the partitions among those files, by the key of opensm.conf that names each
    files_by_key: dict[str, SiteFile] = field(default_factory=dict)
    root_guid_file: Path | None = None  # if the site's first engine takes its roots from one

    def files_out_of_place(self) -> dict[str, SiteFile]:
        """The policy and partitions that OpenSM would not find as they were read, by their keys.

        That is so if a copy beside opensm.conf was read in place of the file that it names, or if
        that file has changed since. A relative path depends on where OpenSM is started.
        """
        out_of_place = {}
        for key, file in self.files_by_key.items():
            path = USUAL_FOLDER / _USUAL_NAMES[key]
            if key in self.settings:
                path = Path(self.settings[key].value)
            if not path.is_absolute() or digest_of(path) != file.digest:
                out_of_place[key] = file
        return out_of_place

    def computing(self, named: str | None) -> ComputeNodes:
        """The compute nodes: those that the user has `named`, or else those of the site's files."""
        return self.compute_nodes if named is None else ComputeNodes(named)

    @property
    def permissions(self) -> int:
        """The permissions for a file that holds the lines of the site's opensm.conf."""
        return next((file.permissions for file in self.files.values()), 0o666)

    @property
    def uses_qos(self) -> bool:
        """Whether the site's opensm.conf has `qos TRUE`."""
        return "qos" in self.settings and self.settings["qos"].value == "TRUE"

    @property
    def multicast_levels(self) -> list[int]:
        """The SLs that the site's partitions give to multicast groups."""
        return sorted({level for one in self.partitions for level in one.multicast_levels})

    @property
    def lmc(self) -> int:
        """The LMC that the site's opensm.conf sets. As in OpenSM, it is 0 by default."""
        return _numbers(self.settings["lmc"], HIGHEST_LMC)[0] if "lmc" in self.settings else 0

    @property
    def most_lanes(self) -> int:
        """The number of lanes that `max_op_vls` lets a port use."""
        return LANES_BY_CODE[min(self.number("max_op_vls"), 5)] or MAX_DATA_LANES

    def check_not_adaptive(self) -> None:
        """Refuse a site that routes adaptively, which fixed tables would turn off."""
        engine = self.settings.get("routing_engine")
        if engine and (adaptive := _ADAPTIVE.search(engine.value)):
            raise InputError(
                f"{engine.place}: {adaptive[0]} routes adaptively, which is usually faster than "
                "fixed tables, and these would turn it off. To do so anyway, give "
                "--replace-adaptive."
            )

    def number(self, key: str) -> int:
        """The value of a numeric setting, or 0 if it is not set."""
        return _numbers(self.settings[key], 255)[0] if key in self.settings else 0

    def between_switches(self, key: str) -> SiteSetting | None:
        """The QoS setting, such as `sl2vl`, that holds on links between switches."""
        return self.settings.get(f"qos_swe_{key}") or self.settings.get(f"qos_{key}")

    def lanes_of_levels(self, port_lanes: int) -> Array:
        """The lane of each SL between switches. OpenSM masks the lanes that the ports lack."""
        lanes = _lane_table(self.between_switches("sl2vl"))
        mask = 2 ** (port_lanes - 1).bit_length() - 1
        return np.where(lanes == DROP_LANE, lanes, lanes & mask)

    def usable_levels(self, port_lanes: int) -> Array:
        """A mask of the SLs whose packets the site's settings neither drop nor starve."""
        lanes = self.lanes_of_levels(port_lanes)
        usable = lanes != DROP_LANE
        for key in ("qos_ca_sl2vl", "qos_sw0_sl2vl"):
            usable &= _lane_table(self.settings.get(key)) != DROP_LANE
        if low := self.between_switches("vlarb_low"):
            high = self.between_switches("vlarb_high")
            shares = _numbers(low, 255) + (_numbers(high, 255) if high else [0, 4])
            served = [lane for lane, share in zip(shares[::2], shares[1::2], strict=False) if share]
            usable &= np.isin(lanes, served)
        return usable


def setting_of(line: str) -> tuple[str, str]:
    """Split a line of an opensm.conf into its key and its value. Both may be empty."""
    words = line.partition("#")[0].split(maxsplit=1)
    key = words[0] if words else ""
    value = words[1] if len(words) > 1 else ""
    return key, value.strip().strip("\"'")


def read_site(path: Path) -> Site:
    """Read an opensm.conf, and the policy and partitions that OpenSM would read with it."""
    lines = read_text(path, MAX_SETTINGS_BYTES).splitlines()
    settings = {}
    for number, line in enumerate(lines, 1):
        key, value = setting_of(line)
        if key and not re.fullmatch(r"\w+", key):
            raise InputError(f"{path}, line {number}: this is no setting. Give an opensm.conf.")
        settings[key] = SiteSetting(value, f"{path}, line {number}")
    site = Site(lines, {k: one for k, one in settings.items() if one.value not in ("", "(null)")})
    notes: list[str] = []
    policy = None
    if site.uses_qos:
        policy = _named_file(path, site, POLICY_KEY, notes)
    partitions = _named_file(path, site, PARTITIONS_KEY, notes)
    guid_files = [
        _named_file(path, site, key, notes) if key in site.settings else None
        for key in ("cn_guid_file", "io_guid_file")
    ]
    roots = None
    engine = site.settings.get("routing_engine")
    if engine and _RANKS_FROM_ROOTS.match(engine.value) and "root_guid_file" in site.settings:
        roots = _named_file(path, site, "root_guid_file", notes)
    files = {one.absolute(): SiteFile.read(one) for one in (path, policy, partitions) if one}
    named = {POLICY_KEY: policy, PARTITIONS_KEY: partitions}
    return replace(
        site,
        policy=read_policy(policy) if policy else None,
        partitions=_read_partitions(partitions) if partitions else [],
        notes=notes,
        compute_nodes=ComputeNodes(*(str(one.resolve()) if one else None for one in guid_files)),
        files=files,
        root_guid_file=roots,
        files_by_key={key: files[one.absolute()] for key, one in named.items() if one},
    )


def partitions_here(site: Site) -> list[SitePartition]:
    """The site's partitions, or if no site was given, those that OpenSM would read by default."""
    usual = USUAL_FOLDER / "partitions.conf"
    if site.files or not usual.is_file():
        return site.partitions
    return _read_partitions(usual)


def _named_file(conf: Path, site: Site, key: str, notes: list[str]) -> Path | None:
    """Find the file that the setting `key` names, or the usual one if the key is not set.

    A copy beside opensm.conf comes first, since the site may be another machine. If a file that is
    named is missing, a sentence is added to `notes`.
    """
    if key in site.settings:
        named = Path(site.settings[key].value)
    else:
        named = USUAL_FOLDER / _USUAL_NAMES[key]
    for path in (conf.parent / named.name, conf.parent / named):
        if path.is_file():
            return path
    if key in site.settings:
        notes.append(
            f"{named} is not here, so the site is taken to have none. "
            f"If it has, copy it beside {conf}."
        )
    return None


def _read_partitions(path: Path) -> list[SitePartition]:
    """Read a partitions.conf, for the SLs that its partitions and their multicast groups have."""
    text = re.sub("#.*", "", read_text(path, MAX_SETTINGS_BYTES))
    found = []
    for entry in re.finditer(r"([^\s;][^:;]*):([^;]*)", text):
        place = place_in(path, text, entry.start())
        head, body = (_levels_in(part, place) for part in entry.groups())
        is_default = re.match(
            rf"[^,=]*=\s*(0x[7f]fff|{_DEFAULT_PKEY})\b|default\s*(,|$)", entry[1], re.I
        )
        level = head[-1] if head else 0
        found.append(SitePartition(place, bool(is_default), level, {level, *body}))
    return found


def _levels_in(text: str, place: str) -> list[int]:
    """The values of all `sl=` in a part of a partition's definition."""
    words = re.findall(r"\bsl\s*=\s*(\w+)", text)
    return [_numbers(SiteSetting(word, place), SERVICE_LEVELS - 1)[0] for word in words]


def _lane_table(setting: SiteSetting | None) -> Array:
    """The lane of each SL under an `sl2vl` setting, or under OpenSM's default if it is None."""
    lanes = _numbers(setting, DROP_LANE) if setting else _DEFAULT_LANES
    return np.pad(lanes, (0, SERVICE_LEVELS))[:SERVICE_LEVELS]


def _numbers(setting: SiteSetting, most: int) -> list[int]:
    """Read a setting as a list of numbers, and refuse any above `most`."""
    words = re.split(r"[\s,:]+", setting.value.strip(","))
    if all(re.fullmatch("0[xX][0-9a-fA-F]{1,4}|[1-9][0-9]{0,4}|0", word) for word in words):
        numbers = [int(word, 0) for word in words]
        if max(numbers) <= most:
            return numbers
    raise InputError(f"{setting.place}: cannot read '{setting.value}'. Use numbers up to {most}.")
