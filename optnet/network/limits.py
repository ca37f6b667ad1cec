"""The limits on a fabric."""

from optnet.helpers.errors import InputError

MAX_PORT = 254  # InfiniBand's limit; it also lets a table entry fit a byte
MAX_SWITCHES = 16_384
MAX_HOSTS = 49_151  # the unicast LIDs of a subnet


def check_size(switches: int, hosts: int, ports: int = 0) -> None:
    for count, limit, what in (
        (switches, MAX_SWITCHES, "switches"),
        (hosts, MAX_HOSTS, "hosts"),
        (ports, MAX_PORT, "ports on a switch"),
    ):
        if count > limit:
            raise InputError(f"more than the limit of {limit:,} {what}. Use a smaller fabric.")
