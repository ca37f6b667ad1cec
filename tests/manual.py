"""The pages of the manual, and their blocks of code."""

import re

from tests.support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIALS = [page for page in PAGES if page.stem.startswith("tutorial")]


def blocks(page):
    """The language and the text of each."""
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S)


def file_name_of(text):
    """A block whose first line is a comment with a file's name is that file."""
    return (named := re.match(r"# (\w+\.\w+)\n", text)) and named[1]
