"""The drivers by name. Each is imported when asked for, since OR-Tools is slow to load."""

from optnet.plugins import Catalogue, Plugins
from optnet.searches.driver import Driver

DRIVERS = Catalogue(
    "driver",
    {
        "genetic": "optnet.searches.genetic:GeneticDriver",
        "local": "optnet.searches.local:LocalDriver",
        "cpsat": "optnet.searches.cpsat:CpSatDriver",
        "random": "optnet.searches.controls:RandomDriver",
        "exhaustive": "optnet.searches.controls:ExhaustiveDriver",
    },
)


def find_driver(plugins: Plugins, name: str) -> type[Driver]:
    return plugins.find_class(DRIVERS, name, Driver)
