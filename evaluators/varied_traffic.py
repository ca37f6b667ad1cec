"""Traffic whose texts name parameters."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from optnet.parameters.texts import filled_text
from optnet.traffic.workload import Workload

KEPT = 16


class VariedWorkload(Workload):
    """A workload that depends on the parameters.

    Until it is `filled`, they have their usual values.
    """

    def __init__(self, texts: tuple[str, str, str], folder: Path, usual: Mapping[str, Any]) -> None:
        """`texts` are its name, its mapping and its allocations, which may all name parameters."""
        name, mapping, allocations = (filled_text(text, usual) for text in texts)
        super().__init__(name, mapping, folder, allocations)
        self.template, self._texts = texts[0], texts
        self._filled: dict[tuple[str, ...], Workload] = {}

    def filled(self, parameters: Mapping[str, Any]) -> Workload:
        """The workload that these values of the parameters give. The last few are cached."""
        name, mapping, jobs = key = tuple(filled_text(text, parameters) for text in self._texts)
        if key not in self._filled:
            if len(self._filled) >= KEPT:
                self._filled.clear()
            self._filled[key] = Workload(name, mapping, self.folder, jobs)
        return self._filled[key]
