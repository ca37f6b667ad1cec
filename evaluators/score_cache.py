"""The scores of all designs seen so far."""

import json
import sqlite3

from optnet.evaluators.scoring import Score
from optnet.helpers.errors import StorageError


class ScoreCache:
    """Scores by their genomes' keys. It is only an index: the journal is the record.

    SQLite's nameless database spills into a temporary file, so memory stays flat.
    """

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.execute(
            "create table scores (key text primary key, score text) without rowid"
        )

    def get(self, key: str) -> Score | None:
        row = self._execute("select score from scores where key = ?", key).fetchone()
        return Score(**json.loads(row[0])) if row else None

    def put(self, key: str, score: Score) -> None:
        """Keep a score under its genome's key, and under its identity if it has one."""
        for name in filter(None, (key, score.identity)):
            self._execute("replace into scores values (?, ?)", name, json.dumps(vars(score)))

    def close(self) -> None:
        self._database.close()

    def _execute(self, statement: str, *values: str) -> sqlite3.Cursor:
        """Run one SQL statement, and report a full temporary folder as a `StorageError`."""
        try:
            return self._database.execute(statement, values)
        except sqlite3.OperationalError as error:
            raise StorageError(
                f"the temporary folder: {error}. Make room, or set TMPDIR."
            ) from None
