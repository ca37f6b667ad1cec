"""A user's program as an objective."""

import json
import shutil
import signal
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from optnet.designs.design import Design
from optnet.designs.for_programs import write_design_files
from optnet.evaluators.machine_faults import MAKE_ROOM, ProgramFailure, stop_if_answer_lacked_room
from optnet.evaluators.objective import (
    Conditions,
    Objective,
    TrafficUse,
    Unmeasurable,
    entry_of,
    plain_number,
)
from optnet.evaluators.scripts import (
    LARGEST_READ,
    CodeFinder,
    has_suffix_of_code,
    is_file,
    is_interpreter,
    script_places,
)
from optnet.helpers.errors import InputError, MachineFault, StorageError
from optnet.helpers.files.inputs import note_input
from optnet.helpers.files.text import read_bytes
from optnet.helpers.parallel.programs import ProgramResult, run_program
from optnet.helpers.parallel.watchdog import Workspace, watched_workspace
from optnet.helpers.terminal import as_shown, printable
from optnet.helpers.user_code.files import has_content
from optnet.parameters.texts import check_names, filled_text, names_in

ARGUMENTS = ("design", "seed", "fidelity")  # that a command may name, besides the parameters
LONGEST_NOTE = 1000


def command_objective(
    words: Sequence[str],
    wanted: str,
    is_shared: bool,
    folder: Path,
    parameters: Mapping[str, Any],
    variants: Sequence[Mapping[str, Any]] = (),
) -> Objective:
    """Make an objective of the command `words`, whose value is the field `wanted` of its output.

    `is_shared` says that other objectives take other fields of the same command. The `variants` of
    the parameters may name other scripts, which are watched too.
    """
    check_names(words, [*ARGUMENTS, *parameters])
    named = names_in(words)
    folder = folder.resolve()
    if not names_in(words[0]):
        _check_runnable(words[0], folder)
    _check_has_script(words, folder)
    scripts = _watched_scripts(_filled_commands(words, [parameters, *variants]), folder)
    command = _Command(tuple(words), wanted, is_shared, folder, scripts)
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
    """Refuse a program that cannot be found or may not be run, and say how to mend that."""
    path = folder / program
    if shutil.which(str(path) if "/" in program else program):
        return
    if not path.is_file():
        raise InputError(f"there is no program '{program}'. Give its path, from the campaign's.")
    if "/" not in program:
        raise InputError(f"'{program}' is not on the PATH. For the file here, write ./{program}")
    raise InputError(f"{path} may not be run. Give it the right with chmod +x.")


def _check_has_script(words: Sequence[str], folder: Path) -> None:
    """Refuse a command that gives an interpreter a script which does not exist."""
    script = next((word for word in words[1:] if not word.startswith("-")), "")
    is_script = is_interpreter(words[0]) and has_suffix_of_code(script) and " " not in script
    is_plain = not names_in(script) and {"-c", "-m", "-S"}.isdisjoint(words)
    if is_script and is_plain and not (is_file(folder / script) or shutil.which(script)):
        raise InputError(f"there is no script '{script}'. Give its path, from the campaign's.")


def _filled_commands(
    words: Sequence[str], combinations: Sequence[Mapping[str, Any]]
) -> list[list[str]]:
    """The distinct commands that `words` become under these combinations of parameters."""
    found: dict[tuple[str, ...], None] = {}
    for values in combinations:
        with suppress(InputError):  # That evaluation will fail, and say why.
            known = {**values, **dict.fromkeys(ARGUMENTS, 1)}
            found[tuple(filled_text(word, known) for word in words)] = None
    return list(map(list, found))


def _watched_scripts(commands: Sequence[Sequence[str]], folder: Path) -> dict[str, bytes]:
    """Note all code that the commands run as inputs of the campaign.

    Return the content of the scripts that are small enough to send to a cluster.
    """
    finder = CodeFinder(folder)
    scripts = {}
    for words in commands:
        finder.add_command(words)
        for word in (words[place] for place in script_places(words, folder)):
            if word not in scripts and (folder / word).stat().st_size < LARGEST_READ:
                scripts[word] = read_bytes(folder / word)
    for path in finder.files:
        note_input(path)
    return scripts


@dataclass(frozen=True)
class _Command:
    """A user's program in the form of an objective's `measure`."""

    words: tuple[str, ...]
    wanted: str
    is_shared: bool
    folder: Path
    # The content of each script when the run began, by the word that names it
    scripts: Mapping[str, bytes] = field(repr=False, hash=False)

    def __call__(self, design: Design, conditions: Conditions) -> float:
        ended = conditions.once(self.words, design, lambda: self._run(design, conditions))
        try:
            printed = _parse_answer(ended)
            if isinstance(printed, Mapping):
                if isinstance(note := printed.get("note"), str):
                    conditions.notes.append(_one_line(note)[:LONGEST_NOTE])
                printed = entry_of(printed, self.wanted)
            elif self.is_shared:
                raise Unmeasurable("it printed one value for several objectives, not a JSON object")
            return plain_number(printed)
        except Unmeasurable as error:
            raise ProgramFailure(str(error), ended) from None

    def _run(self, design: Design, conditions: Conditions) -> ProgramResult:
        """Run the program once for `design`, with a temporary folder if it needs one."""
        with watched_workspace() as workspace, ExitStack() as temporary:

            @cache
            def scratch() -> Path:
                """A temporary folder for this run of the program.

                It is made when it is first asked for.
                """
                return temporary.enter_context(workspace.temporary_folder())

            try:
                words = self._filled_words(design, conditions, scratch)
                words = [self._script_or_copy(word, workspace, scratch) for word in words]
                is_unseen = workspace.is_on_cluster and not self.folder.is_dir()
                folder = scratch() if is_unseen else self.folder
            except OSError as error:
                raise _storage_error(workspace, error) from None
            except StorageError as error:  # Its own advice is for an output that a user named.
                raise _storage_error(workspace, error.__context__) from None
            ended = run_program(words, folder, workspace.mark)
            stop_if_answer_lacked_room(ended)
            return ended

    def _filled_words(
        self, design: Design, conditions: Conditions, scratch: Callable[[], Path]
    ) -> list[str]:
        """The command with its placeholders filled.

        The design's files are written if it names them.
        """
        values = {**conditions.parameters, "seed": conditions.seed, "fidelity": conditions.fidelity}
        if "design" in names_in(self.words):
            files = scratch() / "design"
            traffic = conditions.workload.settings if conditions.workload else {}
            settings = conditions.settings.shortened(conditions.fidelity)
            write_design_files(design, settings, traffic, files)
            values["design"] = str(files)
        return [filled_text(word, values) for word in self.words]

    def _script_or_copy(self, word: str, workspace: Workspace, scratch: Callable[[], Path]) -> str:
        """Return `word`, or the path of a copy of its script if a cluster's worker lacks that.

        All scores of a run must come from the same script, so a local change stops the run.
        """
        path = self.folder / word
        if word not in self.scripts or has_content(path, self.scripts[word]):
            return word
        if not workspace.is_on_cluster:
            raise MachineFault(f"{path} has changed or gone since the run began. Put it back.")
        copy = scratch() / path.name
        copy.write_bytes(self.scripts[word])
        copy.chmod(0o700)
        return str(copy)


def _storage_error(workspace: Workspace, cause: BaseException | None) -> StorageError:
    """The error which says that the temporary folder cannot be written."""
    reason = getattr(cause, "strerror", cause)
    return StorageError(f"{workspace.folder.parent}: cannot be written ({reason}). {MAKE_ROOM}")


def _one_line(note: str) -> str:
    """Make a program's note one line of printable text."""
    return printable(" ".join(as_shown(note).split()))


def _parse_answer(ended: ProgramResult) -> Any:
    """Read a number or a JSON object from a program's output, or raise `Unmeasurable`.

    The whole output is tried, and then its last line, since a program may log before its answer.
    """
    if ended.status:
        how = signal.strsignal(-ended.status) if ended.status < 0 else f"status {ended.status}"
        last = ended.errors.strip().rpartition("\n")[2][:200]
        ending = f"the program ended with {how}"
        raise Unmeasurable(f"{ending}: {last}" if last else ending)
    output = ended.output.strip()
    last = output.rpartition("\n")[2]
    for text, read in ((output, json.loads), (last, json.loads), (last, float)):
        with suppress(ValueError, RecursionError):
            if isinstance(printed := read(text), Mapping | int | float):
                return printed
    said = f"{last!r:.80}" if output else "nothing"
    raise Unmeasurable(f"the program printed {said}, not a number or a JSON object")
