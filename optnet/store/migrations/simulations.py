"""Write out the simulator's settings that formats 1 to 3 assumed.

They had a switch with one queue a lane, eager sends, hot hosts that stayed, no links inside a node,
every packet simulated, and the mean source's throughput.
"""

from typing import Any

from optnet.helpers.user_code.registry import plain_name

PINNED = ["simulation.switch", "simulation.rendezvous"]
PINNED += ["simulation.node_rate", "simulation.every_packet"]
_ADAPTIVE = ("valiant", "ugal", "pb", "ofar", "ofar-l")
_FOR_THROUGHPUT = ("dragonfly-lanes", "adaptive-tuning")  # by default


def written_out(tables: dict[str, Any], adapts: bool = False) -> dict[str, Any]:
    """Return a campaign's tables with the old settings of the simulator stated.

    The tables may be as the user wrote them, with no default filled in. `adapts` says that the
    routing is adaptive even if the tables do not show it.
    """
    problem, simulation = tables.get("problem", {}), dict(tables.get("simulation", {}))
    usual = "ofar" if problem.get("kind") == "adaptive-tuning" else ""
    adapts |= plain_name(str(problem.get("routing") or usual).partition(":")[0]) in _ADAPTIVE
    if simulation.pop("same_router", False):
        adapts = False
        simulation["allocator_rounds"] = simulation.get("allocator_rounds") or 3
    if simulation.get("input_speedup") == 1:  # These switches have that anyway.
        simulation["input_speedup"] = None
    simulation |= {"switch": "fogsim" if adapts else "fifo", "rendezvous": False}
    simulation |= {"node_rate": 0, "every_packet": True}
    tables = tables | {"simulation": simulation}
    if problem.get("kind") in _FOR_THROUGHPUT and not tables.get("objective"):
        tables["objective"] = [{"name": "throughput"}]
    for key in tables.keys() & {"objective", "constraint", "figure"}:
        tables[key] = list(map(_as_total_throughput, tables[key]))
    if tables.get("finalists"):
        tables["finalists"] = _as_total_throughput(tables["finalists"])
    return with_traffic(tables, ("hotspot", "incast"), "seed=1")


def _as_total_throughput(row: dict[str, Any]) -> dict[str, Any]:
    """Turn a goal on `throughput` into one on `total-throughput`, under its old label."""
    if plain_name(row.get("name", "")) != "throughput":
        return row
    has_variants = row.get("traffic") or row.get("failures")
    label = f"{row.get('combine', 'mean')} throughput" if has_variants else "throughput"
    return row | {"name": "total-throughput", "label": row.get("label") or label}


def with_traffic(value: Any, names: tuple[str, ...], option: str, key: str = "") -> Any:
    """Return the tables with `option` added to all traffic of those `names` that does not set it.

    `key` is the key under which `value` stands.
    """
    if isinstance(value, dict) and key not in ("params", "sweep"):
        return {name: with_traffic(item, names, option, name) for name, item in value.items()}
    if isinstance(value, list):
        return [with_traffic(item, names, option, key) for item in value]
    is_named = key == "traffic" and plain_name(str(value).partition(":")[0]) in names
    if not is_named or option.partition("=")[0] in value.lower():
        return value
    return with_option(value, option)


def with_option(spec: str, option: str) -> str:
    """Append an option such as `seed=1` to the spec of a routing or of traffic."""
    return f"{spec},{option}" if ":" in spec else f"{spec}:{option}"
