"""The count of evaluations, kept in step with the journal across a resume."""

from collections import Counter
from pathlib import Path

from optnet.campaign.checkpoint import Checkpoint, load_checkpoint
from optnet.campaign.journal import JournalWriter, read_journal
from optnet.evaluators.evaluator import Evaluation
from optnet.evaluators.memo import Memo
from optnet.evaluators.scoring import Score


class Ledger:
    """The journal's lines behind the checkpoint are *ahead*. The search comes to them again, and
    counts each when it does, so that it takes the same course as an unbroken one."""

    def __init__(self, folder: Path, memo: Memo) -> None:
        self.outcomes: Counter[str] = Counter()
        self.first_failure: Score | None = None
        self._ahead: dict[str, Score] = {}
        self.checkpoint = load_checkpoint(folder)
        if self.checkpoint.journal_length > sum(1 for _ in read_journal(folder)):
            self.checkpoint = Checkpoint()  # the journal lost its end, as in a power cut
        length, end, self.elapsed = 0, 0, self.checkpoint.elapsed
        for length, entry in enumerate(read_journal(folder), 1):
            memo.put(entry.key, entry.score)
            end = entry.end
            self.elapsed = max(self.elapsed, entry.elapsed)
            if length > self.checkpoint.position.evaluations:
                self._ahead[entry.key] = entry.score
            else:
                self._count(entry.score)
        self.journal = JournalWriter(folder, length, end)

    @property
    def evaluations(self) -> int:
        return self.outcomes.total()

    def enter(self, evaluation: Evaluation, round_number: int, elapsed: float) -> None:
        if evaluation.is_new:
            self.catch_up()
            self.journal.record(round_number, elapsed, evaluation)
        if evaluation.is_new or self._ahead.pop(evaluation.key, None) is not None:
            self._count(evaluation.score)

    def catch_up(self) -> None:
        """A search that goes by the clock, or has a new budget, may not come to them again."""
        for score in self._ahead.values():
            self._count(score)
        self._ahead.clear()

    def _count(self, score: Score) -> None:
        self.outcomes[score.outcome] += 1
        if score.outcome == "failed":
            self.first_failure = self.first_failure or score
