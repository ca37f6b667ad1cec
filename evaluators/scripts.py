"""The files of code that a command runs. A resumed run must see a change in any of them.

Other files that a command names are left alone, since they may be its own output.
"""

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from optnet.helpers.compiling.imports import imported_names
from optnet.helpers.user_code.files import with_neighbours

LARGEST_READ = 2**22  # bytes
_SHELL = r"(ba|z|da|k|t?c)?sh"
_PYTHON = r"(python|pypy)[\d.]*"
_INTERPRETER = re.compile(rf"{_PYTHON}|{_SHELL}|(perl|ruby|node|julia|Rscript|lua|php)[\d.]*")
_SUFFIXES = {
    *(".py", ".pyz", ".sh", ".bash", ".zsh", ".pl", ".rb", ".js", ".mjs", ".ts", ".jl", ".r"),
    *(".m", ".lua", ".php", ".tcl", ".awk", ".sed", ".jq", ".jar", ".java", ".go", ".sbatch"),
}
_BEFORE_OUTPUT = re.compile(r"[&]?>[>|]?|-o|--?out[\w-]*|tee")
_SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/etc")
_BUILDERS = {"make", "cmake", "ninja", "cargo"}
# An interpreter with one of these flags runs no script. A shell's -e and -m mean something else.
_BEFORE_CODE = re.compile(r"-[a-zA-Z]{0,3}[ceEm]|--eval|--command")
_BEFORE_COMMAND = re.compile(r"-[a-z]{0,3}c")


def is_interpreter(word: str) -> bool:
    return bool(_INTERPRETER.fullmatch(Path(word).name))


def has_suffix_of_code(word: str) -> bool:
    return Path(word).suffix.lower() in _SUFFIXES


def is_file(path: Path) -> bool:
    """Whether `path` is a file. Unlike `Path.is_file`, this takes a word too long for a name."""
    return os.path.isfile(path)  # noqa: PTH113


def script_places(words: Sequence[str], folder: Path) -> list[int]:
    """The indices of the words that are certainly run: the program, and each interpreter's
    script."""
    places: list[int | None] = []
    if "/" in words[0] and not is_interpreter(words[0]) and is_file(folder / words[0]):
        places.append(0)
    for start, (before, word) in enumerate(pairwise(["", *words])):
        if is_interpreter(word) and not before.startswith("-"):  # Else it may be a flag's value.
            places.append(_script_of(words, start, folder))
    return [place for place in places if place is not None]


def _script_of(words: Sequence[str], interpreter: int, folder: Path) -> int | None:
    """The index of the script that the word at `interpreter` runs, or None if it runs none."""
    is_shell = re.fullmatch(_SHELL, Path(words[interpreter]).name)
    runs_no_script = _BEFORE_COMMAND if is_shell else _BEFORE_CODE
    for place in range(interpreter + 1, len(words)):
        before, word = words[place - 1], words[place]
        if runs_no_script.fullmatch(word):
            return None
        if is_file(folder / word):
            return place
        is_flags_value = before.startswith("-") and not has_suffix_of_code(word)
        if not (word.startswith("-") or is_flags_value):
            return None
    return None


class CodeFinder:
    """Collects in `files` the code that commands run.

    It follows wrappers to what they run, and Python files to the neighbours that they import.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.files: dict[Path, None] = {}

    def add_command(self, words: Sequence[str]) -> None:
        """Add the program, the scripts and any other code that the command `words` names."""
        for place in script_places(words, self._folder):
            self._add_file(self._folder / words[place], words[:place])
        on_the_path = shutil.which(words[0])
        is_own = on_the_path and Path(on_the_path).resolve().is_relative_to(self._folder)
        if on_the_path and is_own and not is_interpreter(words[0]):
            self._add_file(Path(on_the_path), [])
        self._add_words(words)

    def _add_words(self, words: Sequence[str]) -> None:
        """Add each of `words` that names a file of code, a Python module, or a command in
        quotes."""
        pairs = list(pairwise(["", *words]))
        outputs = {
            self._folder / word for before, word in pairs if _BEFORE_OUTPUT.fullmatch(before)
        }
        is_built_here = not _BUILDERS.isdisjoint(words)
        for before, word in pairs:
            flag, _, value = word.rpartition("=")
            path = self._folder / (word if is_file(self._folder / word) else value)
            if before == "-m" and self._add_module(word):
                continue
            if _BEFORE_COMMAND.fullmatch(before) and not is_file(path):
                self._add_words(_shell_words(word))
                for module in imported_names(word, ""):
                    self._add_module(module)
            elif is_file(path) and path not in outputs and not _BEFORE_OUTPUT.fullmatch(flag):
                is_code = has_suffix_of_code(value) or (_is_program(path) and not is_built_here)
                if is_code and not (is_interpreter(word) or self._is_system_file(path)):
                    self._add_file(path, [before])

    def _is_system_file(self, path: Path) -> bool:
        """Whether `path` belongs to the system, and so is not watched.

        An update of a launcher such as /usr/bin/time must not keep a run from being resumed.
        """
        place = path.resolve()
        is_own = place.is_relative_to(self._folder)
        return not is_own and any(map(place.is_relative_to, _SYSTEM_FOLDERS))

    def _add_module(self, name: str) -> bool:
        """Add the files that `python -m name` finds in the working folder.

        Return if there are any.
        """
        if not all(part.isidentifier() for part in name.split(".")):
            return False
        stem = name.replace(".", "/")
        packages = (f"{package}/__init__.py" for package in [stem, *Path(stem).parents[:-1]])
        paths = (self._folder / file for file in (f"{stem}.py", f"{stem}/__main__.py", *packages))
        found = list(filter(is_file, paths))
        for path in found:
            self.files |= dict.fromkeys(_python_files(path, self._folder))
        return bool(found)

    def _add_file(self, path: Path, words_before: Sequence[str]) -> None:
        """Add a file, and what it imports or runs. `words_before` it may name its interpreter."""
        if path in self.files:
            return
        self.files[path] = None
        if path.stat().st_size >= LARGEST_READ or not os.access(path, os.R_OK):
            return
        text = path.read_text("utf-8", "replace")
        first_line = text.partition("\n")[0].split() if text.startswith("#!") else []
        runners = [Path(word).name for word in (*first_line, *words_before)]
        if path.suffix == ".py" or any(re.fullmatch(_PYTHON, name) for name in runners):
            self.files |= dict.fromkeys(_python_files(path, path.parent))
        elif path.suffix in (".sh", ".bash") or any(re.fullmatch(_SHELL, one) for one in runners):
            words = _shell_words(text)
            self._add_words(words)
            if path.parent != self._folder:  # A wrapper often finds its files beside itself.
                self._add_words([_path_beside(path, word) for word in words])


def _path_beside(script: Path, word: str) -> str:
    """The path of the file `word` in the folder of `script`, or `word` if there is none."""
    return str(script.parent / word) if is_file(script.parent / word) else word


def _python_files(path: Path, root: Path) -> Iterator[Path]:
    """Yield a Python file, and those under `root` that it imports, directly or not."""
    yield path
    with suppress(ImportError):  # A relative import may lead nowhere.
        yield from (root / name for name in with_neighbours(path, root))


def _is_program(path: Path) -> bool:
    """Whether the file begins as a script or a binary program does.

    Its mode is no guide, since some file systems mark every file as executable.
    """
    with suppress(OSError), path.open("rb") as file:
        return file.read(4).startswith((b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe"))
    return False


def _shell_words(script: str) -> list[str]:
    """Split a shell script into words.

    A variable at the start of a path is taken for the working folder, as in $HERE/model.py.
    """
    words: list[str] = []
    for line in script.splitlines():
        lexer = shlex.shlex(
            re.sub(r"\$(\w+|\{.*?\}|\(.*?\))\"?/", _working_folder_for, line), None, True, True
        )
        lexer.whitespace_split = True
        with suppress(ValueError):  # A quotation goes on in the next line.
            words.extend(lexer)
    return [word for word in words if "\0" not in word]


def _working_folder_for(variable: re.Match[str]) -> str:
    """The text that replaces a variable at the start of a path, with its closing quote."""
    return '."/' if variable[0].endswith('"/') else "./"
