"""What the problem `rank-placement` says of its best design."""

import shlex
from pathlib import Path
from typing import Literal

from optnet.helpers.outputs import Output

MAPPING, RANKFILE, SLURM_HOSTFILE = "mapping.csv", "rankfile", "slurm-hostfile"


class PlacementFiles(Output):
    """Tells how to simulate a placement, and how to start it with mpirun or srun."""

    kind: Literal["placement-files"] = "placement-files"
    ranks: int
    obstacle: str = ""  # why there are no files for mpirun and srun
    has_underscores: bool = False  # in the nodes' names, which Open MPI refuses by default
    reorders_rails: bool = False  # Some node's ranks do not take its adapters in turn.

    def lines(self, folder: Path) -> list[str]:
        mapping, rankfile, hostfile = (
            shlex.quote(str(folder / name)) for name in (MAPPING, RANKFILE, SLURM_HOSTFILE)
        )
        told = f"To simulate it, give --mapping {mapping}"
        if self.obstacle:
            return [told, f"No files for mpirun or srun: {self.obstacle}"]
        if self.reorders_rails:
            told += f". Give each rank the adapter, and its GPU, that {MAPPING} names."
        naive = " --mca regx naive" if self.has_underscores else ""
        return [
            told,
            f"Open MPI: mpirun -np {self.ranks}{naive} --rankfile {rankfile} PROGRAM",
            f"Slurm: SLURM_HOSTFILE={hostfile} srun -n {self.ranks} --distribution=arbitrary "
            "PROGRAM",
        ]
