"""The record of a search under way: its journal, its checkpoint and its best design."""

from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path

from optnet.campaign.run_folder.journal import JournalWriter, read_lines
from optnet.campaign.search.loop import Checkpoint, SearchPosition
from optnet.campaign.search.proofs import Evidence
from optnet.designs.archive import save_design
from optnet.designs.design import Design
from optnet.evaluators.evaluator import Evaluation
from optnet.evaluators.racing import Standings
from optnet.evaluators.score_cache import ScoreCache
from optnet.evaluators.scoring import Score
from optnet.helpers.errors import InputError
from optnet.searches.driver import DriverState, Scored
from optnet.searches.space import Genome
from optnet.store.documents import Record, decoding, read_archive, write_archive
from optnet.store.folders import OutputFolder

CHECKPOINT = "checkpoint.npz"


class RunRecord:
    """Writes a run's journal, checkpoints and best design, and counts its evaluations.

    The journal's lines that the checkpoint does not cover are `ahead`. A resumed search comes to
    them again, and counts each when it does, so that it takes the same course as an unbroken one.
    """

    def __init__(
        self,
        out: OutputFolder,
        scores: ScoreCache,
        origin: str | None,
        new_standings: Callable[[], Standings],
        outdated: int = 0,
    ) -> None:
        """Take up the run in `out`, and fill `scores` from its journal.

        The first `outdated` evaluations count towards the budget, but their scores are not used. A
        design among them that the search needs is measured again, free of charge.
        """
        self.out = out
        self.origin = origin  # the digest of the fabric's cabling, which saved designs carry
        saved, saved_at_line = _load_checkpoint(out.path)
        length, end = self._take_up(saved, scores, new_standings(), outdated)
        if length < saved_at_line:  # The journal has lost its end, as in a power cut.
            saved, saved_at_line = Checkpoint(), 0
            length, end = self._take_up(saved, scores, new_standings(), outdated)
        self.checkpoint = saved
        # The costs and proofs in an earlier release's checkpoint do not compare with today's.
        self.outdated_checkpoint: Checkpoint | None = None
        if 0 < saved_at_line <= outdated:
            self.outdated_checkpoint = saved
            # The driver begins anew, unless the budget turns out to be spent.
            self.checkpoint = Checkpoint(SearchPosition(finished=True), elapsed=saved.elapsed)
        self.is_resumed = length > 0
        self._journal = JournalWriter(out.path, length, end)

    def _take_up(
        self, checkpoint: Checkpoint, scores: ScoreCache, standings: Standings, outdated: int
    ) -> tuple[int, int]:
        """Start all counts from the journal. What `checkpoint` does not cover is put ahead.

        Return the number of the journal's whole lines, and the offset behind the last of them.
        """
        self.standings = standings
        self.evidence = Evidence(standings.rules.constraints)
        self.outcomes: Counter[str] = Counter()
        self.cycles = self.invalid = 0
        self.first_failure: Score | None = None
        self.ahead: dict[str, Score] = {}
        self._outdated: dict[str, Score] = {}
        length = end = evaluations = 0
        for line in read_lines(self.out.path):
            length += 1
            end = line.end
            checkpoint.elapsed = max(checkpoint.elapsed, line.elapsed)
            if line.score.is_repeat:
                score = self._in_place_of_outdated(line.key, line.score)
                scores.put(line.key, score)
                self._count(score)
                continue
            evaluations += 1
            if evaluations <= outdated:
                self._outdated[line.key] = line.score
                self._charge(line.score)
                continue
            scores.put(line.key, line.score)
            if evaluations <= checkpoint.position.evaluations:
                self._count(line.score)
            else:
                self.ahead[line.key] = line.score
        return length, end

    def enter(self, evaluation: Evaluation, round_number: int, elapsed: float) -> None:
        """Count an evaluation, and write it to the journal if it is new."""
        score = evaluation.score
        if evaluation.key in self._outdated:
            evaluation = evaluation._replace(score=replace(score, is_repeat=True))
            score = self._in_place_of_outdated(evaluation.key, score)
        if evaluation.is_new:
            self.catch_up()
            self._journal.record(round_number, elapsed, evaluation)
        if evaluation.is_new or self.ahead.pop(evaluation.key, None) is not None:
            self._count(score)

    def _in_place_of_outdated(self, key: str, score: Score) -> Score:
        """Take a design's outdated score off the budget, and return its new `score` with the old
        one's cycles. Counting that then costs the budget nothing more."""
        old = self._outdated.pop(key, None)
        if old is None:
            return score
        self._charge(old, times=-1)
        return replace(score, cycles=old.cycles)

    def catch_up(self) -> None:
        """Count all evaluations that are still ahead. A search that goes by the clock, or has a new
        budget, may never come to them again."""
        for score in self.ahead.values():
            self._count(score)
        self.ahead.clear()

    def save(self, checkpoint: Checkpoint, new_best: Design | None) -> None:
        """Write a checkpoint, and the best design if it has changed."""
        _save_checkpoint(checkpoint, self._journal.length, self.out.path)
        if new_best is not None:
            with self.out.writing() as draft:
                save_design(new_best, draft.path, self.origin)

    def close(self) -> None:
        self._journal.close()

    def _charge(self, score: Score, times: int = 1) -> None:
        """Add an evaluation's outcome and cycles to what the budget has spent, or with `times` = -1
        take them off."""
        self.outcomes[score.outcome] += times
        self.cycles += times * score.cycles
        if score.is_invalid:
            self.invalid += times

    def _count(self, score: Score) -> None:
        """Charge an evaluation to the budget, and pass its score on to the races and the proofs."""
        self._charge(score)
        self.standings.add(score)
        self.evidence.add(score)
        if score.outcome == "failed":
            # A fault in a user's code matters more than a combination that makes no design.
            first = self.first_failure
            if first is None or (first.is_invalid and not score.is_invalid):
                self.first_failure = score


def _save_checkpoint(checkpoint: Checkpoint, journal_length: int, folder: Path) -> None:
    """Write `checkpoint` as an archive with its genomes as arrays, and with the journal's present
    length."""
    groups = {
        "kept": checkpoint.driver.kept,
        "best": checkpoint.best,
        "front": checkpoint.front,
        "reserves": checkpoint.reserves,
        "challengers": checkpoint.challengers,
    }
    driver = replace(checkpoint.driver, kept=[])
    bare = Checkpoint(checkpoint.position, driver, elapsed=checkpoint.elapsed)
    costs = {name: [one.cost for one in group] for name, group in groups.items()}
    arrays = {
        f"{name}{index}": one.genome
        for name, group in groups.items()
        for index, one in enumerate(group)
    }
    facts = {**asdict(bare), "journal_length": journal_length, "costs": costs}
    write_archive(folder / CHECKPOINT, Record(facts, arrays))


def best_genomes(folder: Path) -> list[Genome]:
    """The genomes of the best design and of the other finalists, by a run's last checkpoint."""
    checkpoint, _ = _load_checkpoint(folder)
    return [one.genome for one in checkpoint.best]


def _load_checkpoint(folder: Path) -> tuple[Checkpoint, int]:
    """Read a run's checkpoint, and the number of lines that its journal had then.

    A missing or damaged one gives an empty checkpoint. The search then starts afresh, and takes its
    scores from the journal.
    """
    try:
        with decoding(folder / CHECKPOINT):
            header, archive = read_archive(folder / CHECKPOINT)
            groups = {
                name: [
                    Scored(archive[f"{name}{index}"], tuple(cost))
                    for index, cost in enumerate(costs)
                ]
                for name, costs in header["costs"].items()
            }
            driver = DriverState(**header["driver"] | {"kept": groups.pop("kept")})
    except InputError:
        return Checkpoint(), 0
    position = SearchPosition(**header["position"])
    checkpoint = Checkpoint(position, driver, **groups, elapsed=header["elapsed"])
    return checkpoint, header["journal_length"]
