"""How long the subnet manager takes, in simulated cycles."""

import math

import numpy as np
from pydantic import Field

from optnet.helpers.compiling.kernels import Array
from optnet.helpers.validation import StrictModel
from optnet.opensm.addresses import BLOCK_LIDS
from optnet.routing.by_table import TableRouting
from optnet.workflows.reconfigure.work import WORK


class Costs(StrictModel):
    detection_cycles: int = Field(default=1000, ge=0, le=10**9)
    step_cycles: float = Field(default=1, ge=0, le=10**6)  # a step of a routing engine
    block_cycles: int = Field(default=100, ge=0, le=10**6)  # a management packet, there and back
    switch_over_cycles: int = Field(default=100, ge=0, le=10**9)  # to see a dead port next door

    def computing(self, engine: str, design: TableRouting) -> int:
        return math.ceil(self.step_cycles * WORK[engine](design))

    def uploading(self, before: Array, after: Array) -> Array:
        """[switch] -> cycles. Only blocks that differ are sent, one at a time."""
        starts = np.arange(0, len(before), BLOCK_LIDS)
        return self.block_cycles * np.logical_or.reduceat(before != after, starts).sum(axis=0)
