"""A user's program as an objective."""

import json
import re
import shutil
import signal
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from optnet.designs.design import Design
from optnet.designs.for_programs import write_design_files
from optnet.errors import InputError
from optnet.evaluators.objective import (
    Conditions,
    Objective,
    TrafficUse,
    Unmeasurable,
    entry_of,
    plain_number,
)
from optnet.files.inputs import note_input
from optnet.parallel.programs import Ended, run_program
from optnet.parameters.texts import check_names, filled_text, names_in

ARGUMENTS = ("design", "seed", "fidelity")  # that a command may name, besides the parameters
LONGEST_NOTE = 1000
LARGEST_SENT = 2**22  # bytes of a program that travels to workers
_INTERPRETER = re.compile(r"(python|pypy|perl|ruby|node|julia|Rscript|(ba|z|da)?sh)[\d.]*")


class _Script(NamedTuple):
    place: int  # among the words
    content: bytes


def command_objective(
    words: Sequence[str], wanted: str, is_shared: bool, folder: Path, parameters: Mapping[str, Any]
) -> Objective:
    """`is_shared` if other fields than the `wanted` one are asked of the same command."""
    check_names(words, [*ARGUMENTS, *parameters])
    named, folder = names_in(words), folder.resolve()
    if not names_in(words[0]):
        _check_runnable(words[0], folder)
    command = _Command(tuple(words), wanted, is_shared, folder, _script(words, folder))
    return Objective(
        f"{words[0]}:{wanted}",
        command,
        TrafficUse.SETTINGS,
        simulated="seed" in named,
        is_plugin=True,
        is_program=True,
        shortens={"seed", "fidelity"} <= named,
    )


def _check_runnable(program: str, folder: Path) -> None:
    path = folder / program
    if shutil.which(str(path) if "/" in program else program):
        return
    if not path.is_file():
        raise InputError(f"there is no program '{program}'. Give its path, from the campaign's.")
    if "/" not in program:
        raise InputError(f"'{program}' is not on the PATH. For the file here, write ./{program}")
    raise InputError(f"{path} may not be run. Give it the right with chmod +x.")


def _script(words: Sequence[str], folder: Path) -> _Script | None:
    """A resumed run must see a change in it. Other files may be the program's own output."""
    place = int(len(words) > 1 and bool(_INTERPRETER.fullmatch(Path(words[0]).name)))
    with suppress(OSError):  # too long for a file's name
        if (place or "/" in words[0]) and (path := folder / words[place]).is_file():
            note_input(path)
            return _Script(place, path.read_bytes()) if path.stat().st_size < LARGEST_SENT else None
    return None


@dataclass(frozen=True)
class _Command:
    words: tuple[str, ...]
    wanted: str
    is_shared: bool
    folder: Path
    script: _Script | None = field(repr=False)

    def __call__(self, design: Design, conditions: Conditions) -> float:
        ended = conditions.once(self.words, design, lambda: self._run(design, conditions))
        try:
            printed = _printed(ended)
            if isinstance(printed, Mapping):
                note = printed.get("note")
                conditions.notes.extend([note[:LONGEST_NOTE]] if isinstance(note, str) else [])
                printed = entry_of(printed, self.wanted)
            elif self.is_shared:
                raise Unmeasurable("it printed one value for several objectives, not a JSON object")
            return plain_number(printed)
        except Unmeasurable as error:
            vars(error)["standard_error"] = ended.errors
            raise

    def _run(self, design: Design, conditions: Conditions) -> Ended:
        with tempfile.TemporaryDirectory(prefix="optnet-", ignore_cleanup_errors=True) as scratch:
            files = Path(scratch, "design")
            if "design" in names_in(self.words):
                traffic = conditions.workload.settings if conditions.workload else {}
                settings = conditions.settings.shortened(conditions.fidelity)
                write_design_files(design, settings, traffic, files)
            own = {"design": str(files), "seed": conditions.seed, "fidelity": conditions.fidelity}
            words = [filled_text(word, {**conditions.parameters, **own}) for word in self.words]
            return self._ended(words, Path(scratch))

    def _ended(self, words: list[str], scratch: Path) -> Ended:
        if self.script and not (self.folder / words[self.script.place]).exists():
            # This worker does not see the campaign's files.
            copy = scratch / Path(words[self.script.place]).name
            copy.write_bytes(self.script.content)
            copy.chmod(0o700)
            words[self.script.place] = str(copy)
        try:
            return run_program(words, self.folder if self.folder.is_dir() else scratch)
        except OSError as error:
            raise Unmeasurable(f"{words[0]} cannot be run ({error.strerror})") from None


def _printed(ended: Ended) -> Any:
    """All of its output, or else the last line: a program may log before its answer."""
    if ended.status:
        how = signal.strsignal(-ended.status) if ended.status < 0 else f"status {ended.status}"
        last = ended.errors.strip().rpartition("\n")[2][:200]
        raise Unmeasurable(f"the program ended with {how}" + f": {last}" * bool(last))
    output = ended.output.strip()
    last = output.rpartition("\n")[2]
    for text, read in ((output, json.loads), (last, json.loads), (last, float)):
        with suppress(ValueError, RecursionError):
            if isinstance(printed := read(text), Mapping | int | float):
                return printed
    said = f"{last!r:.80}" if output else "nothing"
    raise Unmeasurable(f"the program printed {said}, not a number or a JSON object")
