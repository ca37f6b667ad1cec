"""The drivers by name. Each is imported when asked for, since OR-Tools is slow to load."""

from optnet.helpers.errors import InputError
from optnet.helpers.user_code.registry import Plugins, Registry
from optnet.searches.driver import Driver
from optnet.searches.space import Space

DRIVERS = Registry(
    "driver",
    {
        "genetic": "optnet.searches.genetic:GeneticDriver",
        "local": "optnet.searches.local:LocalDriver",
        "cpsat": "optnet.searches.cpsat:CpSatDriver",
        "bayesian": "optnet.searches.bayesian:BayesianDriver",
        "random": "optnet.searches.controls:RandomDriver",
        "exhaustive": "optnet.searches.controls:ExhaustiveDriver",
    },
)


def find_driver(plugins: Plugins, name: str) -> type[Driver]:
    return DRIVERS.checked_class(plugins.find(DRIVERS, name), name, Driver)


def check_abilities(driver: type[Driver], space: Space) -> None:
    for ability in driver.needs:
        if reason := space.why_unable(ability):
            others = {name: find_driver(Plugins(), name) for name in DRIVERS.built_in}
            able = [n for n, one in others.items() if not any(map(space.why_unable, one.needs))]
            raise InputError(
                f"this driver needs {ability.value}, and {reason}. Choose from: {', '.join(able)}."
            )
