"""The drivers by name. Each is imported when asked for, since OR-Tools is slow to load."""

from pkgutil import resolve_name

from optnet.errors import InputError, suggest
from optnet.searches.driver import Driver

DRIVERS = {
    "genetic": "optnet.searches.genetic:GeneticDriver",
    "local": "optnet.searches.local:LocalDriver",
    "cpsat": "optnet.searches.cpsat:CpSatDriver",
    "random": "optnet.searches.controls:RandomDriver",
    "exhaustive": "optnet.searches.controls:ExhaustiveDriver",
}


def find_driver(name: str) -> type[Driver]:
    if name.lower() not in DRIVERS:
        raise InputError(f"unknown driver '{name}'. {suggest(name, DRIVERS)}")
    return resolve_name(DRIVERS[name.lower()])
