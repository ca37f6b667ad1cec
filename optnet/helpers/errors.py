"""The error that users see as a message rather than as a traceback."""

import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from itertools import dropwhile
from types import FrameType

PLUGIN_MODULES = "optnet.helpers.user_code.files."  # how the module names of users' files start


class InputError(ValueError):
    """Bad input. The message names the place and the remedy."""


class MachineFault(InputError):
    """The machine lacks something, such as room or a program. That says nothing about a design, so
    a run stops, and can be resumed."""

    def resumed_by(self, command: str) -> "MachineFault":
        """Return a copy whose message ends with the command that resumes the work. It replaces any
        earlier such advice, so that a sweep's takes the place of its run's."""
        fault = str(self).partition(" Then: ")[0]
        return type(self)(f"{fault} Then: {command}")


class StorageError(MachineFault):
    """A file cannot be written."""


class UnsafeError(InputError):
    """A routing could deadlock as it would be deployed, so nothing is written."""


class InvalidDesign(InputError):
    """A genome, such as a combination of parameters, makes no design."""


def user_frames(error: BaseException) -> list[traceback.FrameSummary]:
    """Return the error's traceback, from the first frame that is not optnet's own."""
    frames = dropwhile(_is_plumbing, traceback.walk_tb(error.__traceback__))
    return traceback.StackSummary.extract(frames)


def _is_plumbing(step: tuple[FrameType, int]) -> bool:
    """Tell whether a frame of a traceback belongs to optnet or to Python's import and context
    machinery, and not to a user's file."""
    module = step[0].f_globals.get("__name__", "")
    is_ours = module.partition(".")[0] in ("optnet", "importlib", "contextlib")
    return is_ours and not module.startswith(PLUGIN_MODULES)


def describe(error: BaseException) -> str:
    """Describe an error in a user's code in one line: its type, its message and its place."""
    return f"{type(error).__name__}: {error}{place_of(error)}"


def place_of(error: BaseException) -> str:
    """Return ", at FILE, line N" for the last line that ran in the first user's file of the
    traceback, or "" if it has none."""
    frames = user_frames(error)
    own = [frame for frame in frames if frame.filename == frames[0].filename]
    return f", at {own[-1].filename}, line {own[-1].lineno}" if own else ""


def suggest(word: str, known: Iterable[str]) -> str:
    """Return the remedy for an unknown word: a sentence that offers its nearest match, or else
    lists all known words."""
    choices = list(known)
    if close := get_close_matches(word.lower(), choices, n=1):
        return f"Did you mean '{close[0]}'?"
    return f"Choose from: {', '.join(choices)}."


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put `place` in front of the message of any InputError raised inside."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{place}: {error}" if place else error) from None
