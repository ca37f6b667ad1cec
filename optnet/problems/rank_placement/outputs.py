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
    binding: Literal["none", "shares", "one-core"] = "one-core"  # The last is in older rankfiles.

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
        # Open MPI 5 refuses ranks that share their cores, unless it is told not to bind them.
        unbound = " --bind-to none" if self.binding == "none" else ""
        by_rankfile = shlex.quote(f"rankfile:file={folder / RANKFILE}")
        lines = [
            told,
            f"Open MPI: mpirun -np {self.ranks}{naive} --rankfile {rankfile}{unbound} PROGRAM",
            f"Open MPI 5: mpirun -np {self.ranks} --map-by {by_rankfile}{unbound} PROGRAM",
            f"Slurm: SLURM_HOSTFILE={hostfile} srun -n {self.ranks} --distribution=arbitrary "
            "PROGRAM",
        ]
        if self.binding == "none":
            lines.append(
                "The rankfile lets a rank use all the cores of its node. To bind each rank to its "
                "own share, give a node's cores as --cores."
            )
        return lines
