"""What a site has set up already: its opensm.conf, with the policy and partitions that it names."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.errors import InputError
from optnet.helpers.files.text import place_in, read_text
from optnet.network.formats.ibnetdiscover import LANES_BY_CODE
from optnet.opensm.formats.policy import Policy, read_policy
from optnet.routing.tables import MAX_DATA_LANES, SERVICE_LEVELS
from optnet.traffic.compute_nodes import ComputeNodes

MAX_SETTINGS_BYTES = 2**24
DROP_LANE = 15
_DEFAULT_LANES = [*range(15), 7]
_DEFAULT_PKEY = 0x7FFF
USUAL_FOLDER = Path("/etc/opensm")  # whose files OpenSM reads without being told
_ADAPTIVE = re.compile(r"\b(ar_\w+|dfp2?)\b")  # the engines of NVIDIA's subnet manager


class Setting(NamedTuple):
    value: str
    place: str


class Partition(NamedTuple):
    place: str
    is_default: bool
    level: int  # of its paths, where no policy says otherwise
    multicast_levels: set[int]


@dataclass(frozen=True)
class Site:
    """The empty one is a site with no settings of its own."""

    lines: list[str] = field(default_factory=list)
    settings: dict[str, Setting] = field(default_factory=dict)
    policy: Policy | None = None
    partitions: list[Partition] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    permissions: int = 0o666  # of its opensm.conf
    compute_nodes: ComputeNodes = field(default_factory=ComputeNodes)

    def computing(self, named: str | None) -> ComputeNodes:
        """Those that are named overrule the site's files."""
        return self.compute_nodes if named is None else ComputeNodes(named)

    @property
    def uses_qos(self) -> bool:
        return "qos" in self.settings and self.settings["qos"].value == "TRUE"

    @property
    def multicast_levels(self) -> list[int]:
        return sorted({level for one in self.partitions for level in one.multicast_levels})

    @property
    def most_lanes(self) -> int:
        return LANES_BY_CODE[min(self.number("max_op_vls"), 5)] or MAX_DATA_LANES

    def check_not_adaptive(self) -> None:
        engine = self.settings.get("routing_engine")
        if engine and (adaptive := _ADAPTIVE.search(engine.value)):
            raise InputError(
                f"{engine.place}: {adaptive[0]} routes adaptively, which is usually faster than "
                "fixed tables, and these would turn it off. To do so anyway, give "
                "--replace-adaptive."
            )

    def number(self, key: str) -> int:
        """0 if it is not set."""
        return _numbers(self.settings[key], 255)[0] if key in self.settings else 0

    def between_switches(self, key: str) -> Setting | None:
        return self.settings.get(f"qos_swe_{key}") or self.settings.get(f"qos_{key}")

    def lanes_of_levels(self, port_lanes: int) -> Array:
        """[level] -> its lane between switches. OpenSM masks those that the ports lack."""
        lanes = _lane_table(self.between_switches("sl2vl"))
        mask = 2 ** (port_lanes - 1).bit_length() - 1
        return np.where(lanes == DROP_LANE, lanes, lanes & mask)

    def usable_levels(self, port_lanes: int) -> Array:
        """[level] -> whether its packets are neither dropped nor starved"""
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
    key, value, *_ = *line.partition("#")[0].split(maxsplit=1), "", ""
    return key, value.strip().strip("\"'")


def read_site(path: Path) -> Site:
    lines, settings = read_text(path, MAX_SETTINGS_BYTES).splitlines(), {}
    for number, line in enumerate(lines, 1):
        key, value = setting_of(line)
        if key and not re.fullmatch(r"\w+", key):
            raise InputError(f"{path}, line {number}: this is no setting. Give an opensm.conf.")
        settings[key] = Setting(value, f"{path}, line {number}")
    site = Site(lines, {k: one for k, one in settings.items() if one.value not in ("", "(null)")})
    notes: list[str] = []
    policy = site.uses_qos and _named_file(path, site, "qos_policy_file", "qos-policy.conf", notes)
    partitions = _named_file(path, site, "partition_config_file", "partitions.conf", notes)
    guid_files = (
        key in site.settings and _named_file(path, site, key, "", notes)
        for key in ("cn_guid_file", "io_guid_file")
    )
    compute_nodes = ComputeNodes(*(str(one.resolve()) if one else None for one in guid_files))
    return Site(
        lines,
        site.settings,
        read_policy(policy) if policy else None,
        _read_partitions(partitions) if partitions else [],
        notes,
        path.stat().st_mode & 0o666 | 0o600,
        compute_nodes,
    )


def partitions_here(site: Site) -> list[Partition]:
    """Those that OpenSM would have on this machine."""
    usual = USUAL_FOLDER / "partitions.conf"
    applies = "partition_config_file" not in site.settings and usual.is_file()
    return [*site.partitions, *(_read_partitions(usual) if applies else [])]


def _named_file(conf: Path, site: Site, key: str, usual: str, notes: list[str]) -> Path | None:
    """A copy beside opensm.conf comes first, since the site may be another machine."""
    named = Path(site.settings[key].value if key in site.settings else usual)
    for path in (conf.parent / named.name, conf.parent / named):
        if path.is_file():
            return path
    if key in site.settings:
        notes.append(
            f"{named} is not here, so the site is taken to have none. "
            f"If it has, copy it beside {conf}."
        )
    return None


def _read_partitions(path: Path) -> list[Partition]:
    text = re.sub("#.*", "", read_text(path, MAX_SETTINGS_BYTES))
    found = []
    for entry in re.finditer(r"([^\s;][^:;]*):([^;]*)", text):
        place = place_in(path, text, entry.start())
        head, body = (
            [
                _numbers(Setting(level, place), SERVICE_LEVELS - 1)[0]
                for level in re.findall(r"\bsl\s*=\s*(\w+)", part)
            ]
            for part in entry.groups()
        )
        is_default = re.match(
            rf"[^,=]*=\s*(0x[7f]fff|{_DEFAULT_PKEY})\b|default\s*(,|$)", entry[1], re.I
        )
        level = head[-1] if head else 0
        found.append(Partition(place, bool(is_default), level, {level, *body}))
    return found


def _lane_table(setting: Setting | None) -> Array:
    lanes = _numbers(setting, DROP_LANE) if setting else _DEFAULT_LANES
    return np.array([*lanes, *[0] * SERVICE_LEVELS][:SERVICE_LEVELS])


def _numbers(setting: Setting, most: int) -> list[int]:
    words = re.split(r"[\s,:]+", setting.value.strip(","))
    if all(re.fullmatch("0[xX][0-9a-fA-F]{1,4}|[1-9][0-9]{0,4}|0", word) for word in words):
        numbers = [int(word, 0) for word in words]
        if max(numbers) <= most:
            return numbers
    raise InputError(f"{setting.place}: cannot read '{setting.value}'. Use numbers up to {most}.")
