"""What the problem `ndt-ports` says of its best design."""

from pathlib import Path
from typing import Literal

from optnet.helpers.outputs import Output

CABLING, NODE_PICTURE = "cabling.csv", "node.svg"


class TwinCabling(Output):
    kind: Literal["twin-cabling"] = "twin-cabling"
    nodes: int  # that have a configuration of their own
    configurations: int
    ports: list[tuple[int, int, int, str]]  # card, port, dimension and direction, if all are alike

    def lines(self, folder: Path) -> list[str]:
        see = (
            f"On each card, port 1 is the host and port 2 the internal link. See {folder / CABLING}"
        )
        if not self.ports:
            return [
                f"The {self.nodes} nodes have {self.configurations} different configurations.",
                see,
            ]
        table = ("{:4}  {:4}  {:9}  {}".format(*row) for row in self.ports)
        return ["card  port  dimension  direction", *table, see]
