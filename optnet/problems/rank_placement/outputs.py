"""What the problem `rank-placement` says of its best design."""

import shlex
from pathlib import Path
from typing import Literal

from optnet.helpers.outputs import Output

MAPPING, RANKFILE, SLURM_HOSTFILE = "mapping.csv", "rankfile", "slurm-hostfile"


class PlacementFiles(Output):
    kind: Literal["placement-files"] = "placement-files"
    ranks: int
    obstacle: str = ""  # to the files for mpirun and srun
    has_underscores: bool = False  # which Open MPI's usual way to pack the names of nodes refuses
    reorders_rails: bool = False  # a node's ranks do not take its adapters in turn

    def lines(self, folder: Path) -> list[str]:
        mapping, rankfile, hostfile = (
            shlex.quote(str(folder / name)) for name in (MAPPING, RANKFILE, SLURM_HOSTFILE)
        )
        told = f"To simulate it, give --mapping {mapping}"
        if self.obstacle:
            return [told, f"No files for mpirun or srun: {self.obstacle}"]
        told += (
            f". Give each rank the adapter, and its GPU, that {MAPPING} names."
            * self.reorders_rails
        )
        naive = " --mca regx naive" * self.has_underscores
        return [
            told,
            f"Open MPI: mpirun -np {self.ranks}{naive} --rankfile {rankfile} PROGRAM",
            f"Slurm: SLURM_HOSTFILE={hostfile} srun -n {self.ranks} --distribution=arbitrary "
            "PROGRAM",
        ]
