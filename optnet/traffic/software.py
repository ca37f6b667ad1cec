"""The patterns of all-to-all that a cluster is routed for, and the software that sends each."""

from collections.abc import Sequence
from typing import NamedTuple

from optnet.helpers.errors import InputError, suggest
from optnet.helpers.user_code.registry import plain_name

ACROSS_RAILS = "rails=no"  # the option with which every adapter sends to every other


class AllToAllPattern(NamedTuple):
    """One way in which libraries send an all-to-all."""

    name: str  # that of its column, and of its field in JSON
    options: tuple[str, ...]  # of the traffic `shift`
    sent_by: str
    keeps_to_rails: bool = False  # Its software moves a message to the right rail inside the node.

    def traffic(self, *more_options: str) -> str:
        """Name it as traffic. Without `more_options`, a job or a rail runs it by itself."""
        return f"shift:{','.join((*more_options, *self.options))}".removesuffix(":")

    @property
    def on_whole_machine(self) -> str:
        """Its name as traffic among all the computing hosts, with ranks leaf by leaf."""
        return self.traffic(ACROSS_RAILS)

    def as_sent(self, *more_options: str) -> str:
        """Name it as its software sends it. That differs from `traffic` only on several rails."""
        return self.traffic(
            *(o for o in more_options if o != ACROSS_RAILS or not self.keeps_to_rails)
        )

    @property
    def served(self) -> str:
        """The name of the traffic that tables are tuned for, on the whole machine."""
        return self.as_sent(ACROSS_RAILS)


SHIFT = AllToAllPattern("shift", (), "MPICH, MVAPICH, UCC, and Open MPI below 1,024 ranks")
WINDOW = AllToAllPattern("window", ("algorithm=nccl",), "NCCL", keeps_to_rails=True)
AT_ONCE = AllToAllPattern("at_once", ("algorithm=linear",), "Open MPI from 1,024 ranks")
PATTERNS = (SHIFT, WINDOW, AT_ONCE)
SOFTWARE = {
    "nccl": (WINDOW,),
    "open-mpi": (SHIFT, AT_ONCE),
    "mpich": (SHIFT,),
    "mvapich": (SHIFT,),
    "ucc": (SHIFT,),
}


def patterns_sent_by(software: Sequence[str]) -> tuple[AllToAllPattern, ...]:
    """Return the patterns that the named libraries send, or all three if none is named.

    A pattern's own name will do too, for a site that has chosen its library's algorithm.
    """
    known = SOFTWARE | {pattern.name: (pattern,) for pattern in PATTERNS}
    by_letters = {_letters_of(name): patterns for name, patterns in known.items()}
    sent: set[AllToAllPattern] = set()
    for name in software:
        if _letters_of(name) not in by_letters:
            raise InputError(f"there is no software '{name}'. {suggest(name, known)}")
        sent.update(by_letters[_letters_of(name)])
    return tuple(pattern for pattern in PATTERNS if pattern in sent or not software)


def _letters_of(name: str) -> str:
    """Reduce a name so that `Open MPI`, `openmpi` and `open-mpi` are one."""
    return plain_name(name).replace("-", "").replace(" ", "")
