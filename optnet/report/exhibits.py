"""Write the tables and pictures in which a run's problem shows its best design."""

import os
from pathlib import Path

from optnet.campaign.run_folder.campaign import load_campaign
from optnet.designs.design import Design
from optnet.helpers.files.writing import write_csv
from optnet.problems.exhibits import Listing, Picture
from optnet.problems.registry import built_in_kind
from optnet.report.fabric_map import switch_labels
from optnet.report.plot_files import WIDTH, drawing
from optnet.store.folders import OutputFolder


class Exhibits:
    """The listings and pictures of one design. There are none if the problem is a user's own."""

    def __init__(self, problem: str, design: Design | None) -> None:
        kind = built_in_kind(problem)
        offered = kind.exhibits(design) if kind and design else []
        self._design = design
        self._listings = [one for one in offered if isinstance(one, Listing)]
        self.pictures = [one for one in offered if isinstance(one, Picture)]

    @property
    def file_names(self) -> list[str]:
        """The files that a report writes for them."""
        tables = [f"{one.name}.csv" for one in self._listings + self.pictures]
        return tables + [f"{one.name}.svg" for one in self.pictures]

    def write_listings(self, folder: Path, names_all: bool) -> list[Listing]:
        """Write each listing as a CSV file, and return the listings with their switches named.

        Unless the report `names_all` switches, they have only the names that its drawings show.
        """
        listings = [self._with_switch_names(one, names_all) for one in self._listings]
        for listing in listings:
            write_csv(folder / f"{listing.name}.csv", listing.header, listing.rows)
        return listings

    def _with_switch_names(self, listing: Listing, names_all: bool) -> Listing:
        """Return `listing` with names in place of the numbers of its switches."""
        if not (self._design and listing.switch_columns):
            return listing
        fabric = self._design.fabric
        names = fabric.switch_names if names_all else switch_labels(fabric)
        rows = [list(row) for row in listing.rows]
        for row in rows:
            for column in listing.switch_columns:
                row[column] = names[row[column]]
        return listing._replace(rows=rows)


def write_picture(picture: Picture, path: Path) -> str:
    """Draw `picture` into `path`, write its data beside it as CSV, and return its caption."""
    _draw(picture, path)
    write_csv(path.with_suffix(".csv"), picture.header, picture.rows())
    return picture.caption


def draw_missing_pictures(folder: Path, design: Design) -> None:
    """Put the problem's pictures of `design` into its run folder, and replace no file.

    The campaign leaves this to the command, since Matplotlib takes longer to import than many
    campaigns take to run.
    """
    problem = load_campaign(folder).tables["problem"]["kind"]
    for picture in Exhibits(problem, design).pictures:
        name = f"{picture.name}.svg"
        if not os.path.lexists(folder / name):
            with OutputFolder(folder, "report").claimed() as out, out.writing() as draft:
                _draw(picture, draft / name)


def _draw(picture: Picture, path: Path) -> None:
    with drawing(path, (WIDTH, picture.height)) as figure:
        picture.draw(figure)
