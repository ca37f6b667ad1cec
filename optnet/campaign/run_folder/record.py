"""The record of a search under way: its journal, its checkpoint and its best design."""

import math
from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path

from optnet.campaign.run_folder.journal import JournalWriter, read_journal, read_lines
from optnet.campaign.search.loop import Checkpoint, Progress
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
    """The journal's lines behind the checkpoint are *ahead*. The search comes to them again, and
    counts each when it does, so that it takes the same course as an unbroken one."""

    def __init__(
        self,
        out: OutputFolder,
        scores: ScoreCache,
        origin: str | None,
        standings: Standings,
        outdated: int = 0,
    ) -> None:
        """The first `outdated` evaluations count towards the budget, but their scores are not
        used. A design among them that the search needs is measured again, free of charge."""
        self.out, self.origin, self.standings, folder = out, origin, standings, out.path
        self.cycles = self.invalid = 0
        self.outcomes: Counter[str] = Counter()
        self.evidence = Evidence(standings.rules.constraints)
        self.first_failure: Score | None = None
        self.ahead: dict[str, Score] = {}
        self._outdated: dict[str, Score] = {}
        length = end = 0
        for line in read_lines(folder):
            length, end = length + 1, line.end
        self.checkpoint = _load_checkpoint(folder, length, outdated)
        for number, entry in enumerate(read_journal(folder), 1):
            self.checkpoint.elapsed = max(self.checkpoint.elapsed, entry.elapsed)
            if number <= outdated and not entry.score.is_repeat:
                self._outdated[entry.key] = entry.score
                self._charge(entry.score)
                continue
            scores.put(entry.key, entry.score)
            if number > max(self.checkpoint.position.evaluations, outdated):
                self.ahead[entry.key] = entry.score
            else:
                self._count(entry.score)
        self.is_resumed = length > 0
        self._journal = JournalWriter(folder, length, end)

    def enter(self, evaluation: Evaluation, round_number: int, elapsed: float) -> None:
        score = evaluation.score
        if old := self._outdated.pop(evaluation.key, None):
            evaluation = evaluation._replace(score=replace(score, is_repeat=True))
            score = replace(score, cycles=old.cycles)
            self._charge(old, times=-1)
        if evaluation.is_new:
            self.catch_up()
            self._journal.record(round_number, elapsed, evaluation)
        if evaluation.is_new or self.ahead.pop(evaluation.key, None) is not None:
            self._count(score)

    def catch_up(self) -> None:
        """A search that goes by the clock, or has a new budget, may not come to them again."""
        for score in self.ahead.values():
            self._count(score)
        self.ahead.clear()

    def save(self, checkpoint: Checkpoint, new_best: Design | None) -> None:
        _save_checkpoint(checkpoint, self._journal.length, self.out.path)
        if new_best is not None:
            with self.out.writing() as draft:
                save_design(new_best, draft.path, self.origin)

    def close(self) -> None:
        self._journal.close()

    def _charge(self, score: Score, times: int = 1) -> None:
        self.outcomes[score.outcome] += times
        self.cycles += times * score.cycles
        if score.is_invalid:
            self.invalid += times

    def _count(self, score: Score) -> None:
        self._charge(score)
        self.standings.add(score)
        self.evidence.add(score)
        if score.outcome == "failed":
            # A fault in a user's code matters more than a combination that makes no design.
            first = self.first_failure or score
            self.first_failure = score if first.is_invalid and not score.is_invalid else first


def _save_checkpoint(checkpoint: Checkpoint, journal_length: int, folder: Path) -> None:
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
    del facts["is_outdated"]  # It follows from the length of the journal.
    write_archive(folder / CHECKPOINT, Record(facts, arrays))


def best_genomes(folder: Path) -> list[Genome]:
    return [one.genome for one in _load_checkpoint(folder, math.inf).best]


def _load_checkpoint(folder: Path, journal_length: float, outdated: int = 0) -> Checkpoint:
    """Without a usable one, the search starts afresh and takes its scores from the journal."""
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
        return Checkpoint()
    if header["journal_length"] > journal_length:  # the journal lost its end, as in a power cut
        return Checkpoint()
    position, elapsed = Progress(**header["position"]), header["elapsed"]
    is_outdated = outdated > 0 and header["journal_length"] <= outdated
    return Checkpoint(position, driver, **groups, elapsed=elapsed, is_outdated=is_outdated)
