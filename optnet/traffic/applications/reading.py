"""An application's files, told apart by the ends of their names."""

from pathlib import Path

import numpy as np

from optnet.helpers.errors import InputError
from optnet.helpers.files.arrays import SUFFIX, read_array
from optnet.traffic.applications.goal_files import read_goal
from optnet.traffic.applications.operations import COMPUTE, ON_RECEIPT, SEND
from optnet.traffic.applications.profiles import read_profile
from optnet.traffic.applications.rank_files import suffix_of
from optnet.traffic.applications.scheduling import schedule_of, unbuffered
from optnet.traffic.matrix import Matrix
from optnet.traffic.model import EAGER_BYTES, Units
from optnet.traffic.schedule import Schedule

GOAL_EAGER_BYTES = 65_535  # LogGOPSim's
APPLICATION_SUFFIXES = (".goal", ".et", ".prof", SUFFIX)


def read_application(path: Path, units: Units) -> tuple[Matrix | Schedule, int]:
    """With its number of ranks."""
    suffix = suffix_of(path)
    if suffix == SUFFIX:
        return _square_matrix(path)
    if suffix == ".prof":
        profile, ranks = read_profile(path)
        if profile.weight.any():
            return profile, ranks
    else:
        from optnet.traffic.applications.chakra_files import read_chakra  # slow to import

        operations = read_goal(path) if suffix == ".goal" else read_chakra(path, units.tflops)
        if (operations.table["kind"] != COMPUTE).any():
            is_goal, table = suffix == ".goal", operations.table
            most = units.most_eager_bytes(GOAL_EAGER_BYTES if is_goal else EAGER_BYTES)
            is_large = (table["kind"] == SEND) & (table["size"] > most)
            is_large = is_large if is_goal else unbuffered(operations, is_large & units.rendezvous)
            table["ends"][is_large] = ON_RECEIPT
            schedule = schedule_of(operations, is_large & units.rendezvous)
            # Chakra records NCCL, which uses the base LID alone.
            schedule = schedule._replace(splits_above=float(most) if is_goal else np.inf)
            return schedule._replace(lacks_a_rate=operations.lacks_a_rate), operations.ranks
    remedy = "Add a send." if suffix == ".goal" else "Put the files of all its ranks side by side."
    raise InputError(f"{path}: the trace holds no message. {remedy}")


def _square_matrix(path: Path) -> tuple[Matrix, int]:
    weights = read_array(path, (None, None))
    if len(weights) != weights.shape[1] or not weights.any() or weights.min() < 0:
        raise InputError(f"{path}: give a square of weights, none below 0 and not all 0.")
    source, destination = np.nonzero(weights)
    return Matrix(source, destination, weights[source, destination].astype(float)), len(weights)
