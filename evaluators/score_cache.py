"""The scores of all designs seen so far."""

import json
import sqlite3

from optnet.evaluators.scoring import Score
from optnet.helpers.errors import StorageError


class ScoreCache:
    """SQLite's nameless database spills into a temporary file, so memory stays flat. It is only
    an index: the journal is the record."""

    def __init__(self) -> None:
        self._base = sqlite3.connect("")
        self._base.execute("create table scores (key text primary key, score text) without rowid")

    def get(self, key: str) -> Score | None:
        row = self._execute("select score from scores where key = ?", key).fetchone()
        return row and Score(**json.loads(row[0]))

    def put(self, key: str, score: Score) -> None:
        self._execute("replace into scores values (?, ?)", key, json.dumps(vars(score)))

    def close(self) -> None:
        self._base.close()

    def _execute(self, statement: str, *values: str) -> sqlite3.Cursor:
        try:
            return self._base.execute(statement, values)
        except sqlite3.OperationalError as error:
            raise StorageError(
                f"the temporary folder: {error}. Make room, or set TMPDIR."
            ) from None
