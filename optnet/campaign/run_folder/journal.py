"""The journal: a line of JSON for each evaluation, only ever appended to."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import NamedTuple

from optnet.evaluators.evaluator import Evaluation
from optnet.evaluators.scoring import Score
from optnet.helpers.errors import InputError, StorageError

JOURNAL = "journal.jsonl"
LONGEST_LISTED_GENOME = 256  # Longer ones appear by their hash alone.
_KEYS = [field.name for field in fields(Score) if field.name != "outcome"]
_RARE = (
    "is_invalid",
    "is_repeat",
    "parameters",
    "notes",
    "identity",
)  # left out where they are empty


class JournalEntry(NamedTuple):
    """One line of the journal: a genome's hash, its score, and the run's time until then."""

    key: str
    score: Score
    elapsed: float
    end: int  # the offset just behind its line


def read_journal(folder: Path) -> Iterator[JournalEntry]:
    """Yield an entry for each evaluation of the run in `folder`, in order.

    One that was measured again after an upgrade has its new score in its old place.
    """
    repeats = {
        one.key: one.score for one in read_lines(folder, b"is_repeat") if one.score.is_repeat
    }
    for entry in read_lines(folder):
        if entry.score.is_repeat:
            continue
        if entry.key in repeats:  # A repeat is not charged to the budget.
            entry = entry._replace(score=replace(repeats[entry.key], cycles=entry.score.cycles))
        yield entry


def read_lines(folder: Path, containing: bytes = b"") -> Iterator[JournalEntry]:
    """Yield the journal's lines as they stand, or only those that have the bytes `containing`.

    A last line that is torn, or still being written, is left out.
    """
    path = folder / JOURNAL
    end = 0
    if not path.exists():
        return
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            end += len(line)
            if containing not in line:
                continue
            try:
                entry = json.loads(line)
                score = Score(entry["outcome"], **{k: entry[k] for k in _KEYS if k in entry})
                whole = JournalEntry(entry["key"], score, entry["elapsed"], end)
            except (ValueError, KeyError, TypeError):
                if not line.endswith(b"\n") or not file.read(1):
                    return
                raise InputError(
                    f"{path}, line {number}: damaged. Delete the file from this line on; "
                    "resume then repeats those evaluations."
                ) from None
            if line.endswith(b"\n"):
                yield whole


class JournalWriter:
    """Appends evaluations to a run's journal, and flushes each at once."""

    def __init__(self, folder: Path, length: int, end: int) -> None:
        """Open the journal behind its `length` whole lines, which reach to the offset `end`.
        Anything after that is cut off."""
        self._path = folder / JOURNAL
        self.length = length
        with self._writing():
            self._file = self._path.open("ab")
            self._file.truncate(end)

    def record(self, round_number: int, elapsed: float, evaluation: Evaluation) -> None:
        """Append a line for one evaluation."""
        genome, key, score = evaluation.genome, evaluation.key, evaluation.score
        when = {"number": self.length, "round": round_number, "elapsed": round(elapsed, 3)}
        entry = {**when, "key": key, **vars(score)}
        entry = {name: value for name, value in entry.items() if value or name not in _RARE}
        if len(genome) <= LONGEST_LISTED_GENOME:
            entry["genome"] = genome.tolist()
        with self._writing():
            self._file.write(json.dumps(entry).encode() + b"\n")
            self._file.flush()
        self.length += 1

    def close(self) -> None:
        with self._writing():
            self._file.close()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """Turn an OSError into a message that says the journal cannot be written."""
        try:
            yield
        except OSError as error:
            raise StorageError(
                f"{self._path}: cannot be written ({error.strerror}). Make room there."
            ) from None
