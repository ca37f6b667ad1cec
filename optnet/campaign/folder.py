"""The run folder: the resolved campaign, the journal, a checkpoint, the best design, the result."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from optnet.campaign.design_file import FORMAT, save_design
from optnet.campaign.plan import Plan
from optnet.errors import InputError
from optnet.evaluators.evaluator import Evaluation
from optnet.files import replacing
from optnet.infiniband.export import EXPORTED_FILES
from optnet.routing.design import Design
from optnet.searches.driver import DriverState, Scored

RUN_FILES = ("campaign.json", "journal.jsonl", "checkpoint.npz", "best.npz", "result.json")
LONGEST_LISTED_GENOME = 256  # longer ones appear in the journal by their hash alone


def check_free(path: Path, names: tuple[str, ...] = RUN_FILES + EXPORTED_FILES) -> None:
    for name in names:
        if (path / name).exists():
            raise InputError(f"{path}: holds {name} already. Choose another folder, or remove it.")


class RunFolder:
    def __init__(self, path: Path, plan: Plan) -> None:
        check_free(path)
        self.path = path
        self._write_json(
            "campaign.json",
            {
                "optnet": version("optnet-hpc"),
                "folder": str(plan.source.folder.resolve()),
                "campaign": plan.settings.model_dump(mode="json"),
            },
        )
        with self._writing():
            self._journal = (path / "journal.jsonl").open("x", encoding="utf-8")

    def close(self) -> None:
        with self._writing():
            self._journal.close()

    def record(
        self, number: int, round_number: int, elapsed: float, evaluation: Evaluation
    ) -> None:
        genome, key, score, _ = evaluation
        entry = {"number": number, "round": round_number, "elapsed": round(elapsed, 3), "key": key}
        entry |= vars(score)
        if len(genome) <= LONGEST_LISTED_GENOME:
            entry["genome"] = genome.tolist()
        with self._writing():
            self._journal.write(json.dumps(entry) + "\n")
            self._journal.flush()

    def save_checkpoint(
        self, counts: dict[str, Any], state: DriverState, best: Scored | None
    ) -> None:
        """The state between two rounds. The best design, if there is one, is listed last."""
        listed = [*state.kept, *([best] if best else [])]
        header = {"format": FORMAT, **counts, **asdict(replace(state, kept=[]))}
        header |= {"kept": len(state.kept), "costs": [scored.cost for scored in listed]}
        with replacing(self.path / "checkpoint.npz", "wb") as file:
            np.savez(
                file, *(scored.genome for scored in listed), header=json.dumps(header).encode()
            )

    def save_best(self, design: Design) -> None:
        save_design(design, self.path / "best.npz")

    def save_result(self, result: dict[str, Any]) -> None:
        self._write_json("result.json", result)

    def _write_json(self, name: str, content: dict[str, Any]) -> None:
        with replacing(self.path / name) as file:
            json.dump({"format": FORMAT, **content}, file, indent=2)
            file.write("\n")

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"{self.path}: the journal cannot be written ({error.strerror}). Make room there."
            ) from None
