"""The drivers by name. Each is imported when asked for, since OR-Tools is slow to load."""

from optnet.helpers.errors import InputError
from optnet.helpers.user_code.registry import Plugins, Registry
from optnet.searches.campaign_driver import CampaignDriver
from optnet.searches.driver import Driver
from optnet.searches.space import Space, why_lacking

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
    """Look up a driver's class by a name that may be built in or a user's own."""
    return DRIVERS.checked_class(plugins.find(DRIVERS, name), name, Driver)


def check_abilities(driver: type[Driver], space: Space) -> None:
    """Refuse a driver that needs something that `space` lacks, and name those that would do."""
    if need := _unmet_need(driver, space):
        able = [
            name
            for name in DRIVERS.built_in
            if not _unmet_need(find_driver(Plugins(), name), space)
        ]
        raise InputError(f"this driver needs {need}. Choose from: {', '.join(able)}.")


def _unmet_need(driver: type[Driver], space: Space) -> str | None:
    """Words for the first ability that `driver` needs and `space` lacks, with the reason."""
    needs = driver.needs if issubclass(driver, CampaignDriver) else ()
    for ability in needs:
        if reason := why_lacking(space, ability):
            return f"{ability.value}, and {reason}"
    return None
