"""What is said of a result is stored as values, and turned into sentences only when it is shown.

So the sentences name the run folder where it lies now, even if it has been moved.
"""

import shlex
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal

from optnet.helpers.validation import StrictModel


class Output(StrictModel):
    """Some facts about a result. A subclass gives `kind` a default, which names it in a file."""

    is_about_loading: ClassVar[bool] = False
    kind: str

    @abstractmethod
    def lines(self, folder: Path) -> list[str]:
        """The sentences that tell these facts, for a run that lies in `folder`."""

    def headline(self) -> list[str]:
        """The sentences that outweigh all figures, and so are said before them."""
        return []

    def warnings(self) -> list[str]:
        """The sentences on what the result loses. They follow the headline, before any figure."""
        return []

    def table_rows(self) -> Mapping[str, Mapping[str, float]]:
        """The rows that it adds to the result's table: by name, the values of some columns."""
        return {}


class Remark(Output):
    """A sentence that no program needs to read.

    If it has `files`, then {0}, {1} and so on stand for their paths.
    """

    kind: Literal["remark"] = "remark"
    text: str
    files: tuple[str, ...] = ()

    def lines(self, folder: Path) -> list[str]:
        paths = [shlex.quote(str(folder / name)) for name in self.files]
        return [self.text.format(*paths) if paths else self.text]


class JsonFields(Output):
    """Fields that a problem adds to the top level of its result's JSON."""

    kind: Literal["json-fields"] = "json-fields"
    values: dict[str, Any]
    is_negative: bool = False  # The run did not do what was asked, so its command exits with 1.

    def lines(self, folder: Path) -> list[str]:
        return []


def read_outputs(
    stored: Iterable[Mapping[str, Any]], classes: Iterable[type[Output]]
) -> list[Output]:
    """Turn stored outputs back into objects, each of the class that its `kind` names."""
    by_kind = {one.model_fields["kind"].default: one for one in classes}
    return [by_kind[one["kind"]].model_validate(one) for one in stored]


def sentences(outputs: Iterable[Output], folder: Path, is_in_use: bool = False) -> list[str]:
    """The lines of all outputs. Nothing is said of loading a design that is in use already."""
    told = (one for one in outputs if not (is_in_use and one.is_about_loading))
    return [line for one in told for line in one.lines(folder)]
