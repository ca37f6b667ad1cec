"""Fill a page's template. The page holds what it shows, with the data of its figures. Anything
more goes in only on request, and it names no folder of this machine."""

import base64
import gzip
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import tomli_w
from markupsafe import Markup

from optnet.helpers.errors import InputError, suggest
from optnet.helpers.files.inputs import digest_of
from optnet.helpers.files.writing import replacing
from optnet.helpers.quantities import counted, some_of
from optnet.helpers.terminal import printable
from optnet.report.reproduction import CAMPAIGN_FILE, Steps
from optnet.report.short_paths import ShortPaths

PAGE = "report.html"
MOST_EMBEDDED_BYTES = 2**20  # of one file
SOURCES, INPUTS, DESIGN = ATTACHMENTS = ("sources", "inputs", "design")


class Download(NamedTuple):
    """A file that a page offers from inside itself."""

    name: str
    link: str  # empty if the file is too large even when compressed


class Page:
    """Renders a template, with every path shortened, and with the `steps` that repeat what it
    shows."""

    def __init__(self, folder: Path, steps: Steps, attached: Collection[str]) -> None:
        for word in set(attached).difference(ATTACHMENTS):
            raise InputError(f"--attach: there is no '{word}'. {suggest(word, ATTACHMENTS)}")
        self.attached = attached
        self._steps = steps
        self.paths = ShortPaths(steps.folder, steps.inputs, [folder.resolve().parent])
        self._campaign = tomli_w.dumps(self.paths.of(dict(steps.campaign)))
        self._commands = list(map(self.paths.command, steps.commands))

    def write(self, template: str, path: Path, **values: Any) -> None:
        """Render `template` with `values` into the file `path`."""
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("optnet.report", "."),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            finalize=self._shown,
        )
        steps = self._steps
        environment.globals.update(
            counted=counted,
            some_of=some_of,
            steps=steps,
            attached=self.attached,
            commands=self._commands,
            campaign=self._campaign,
            campaign_file=Download(
                CAMPAIGN_FILE, _data_link(self._campaign.encode(), "text/plain")
            ),
            digests={self.paths.of(name): digest for name, digest in steps.inputs.items()},
            attachments=self._attachments(),
            # Figures go in as images, so that nothing inside one can act on the page.
            picture=lambda file: _data_link(self._read(file, self.paths.known), "image/svg+xml"),
            data=lambda file: _download(file.name, self._read(file, self.paths.text)),
            whole=lambda file: _download(file.name, file.read_bytes()),
        )
        with replacing(path) as file:
            file.write(environment.get_template(template).render(**values))

    def _shown(self, value: Any) -> Any:
        """Prepare a value for the page: text loses this machine's folders, and any control
        codes."""
        is_text = isinstance(value, str | Path) and not isinstance(value, Markup)
        return printable(self.paths.text(str(value))) if is_text else value

    def _read(self, path: Path, shortened: Callable[[str], str]) -> bytes:
        """Return a text file's bytes, after `shortened` has taken the paths out of it."""
        return shortened(path.read_bytes().decode()).encode()

    def _attachments(self) -> list[Download]:
        """The user's sources and inputs that were asked to go in. One that has changed since the
        run is left out."""
        return [
            _download(self.paths.of(name), path.read_bytes())
            for name, digest in self._steps.inputs.items()
            if (SOURCES if name.endswith(".py") else INPUTS) in self.attached
            and digest_of(path := self._steps.folder / name) == digest
        ]


def _data_link(content: bytes, kind: str) -> Markup:
    """A data: URL that holds `content`, whose media type is `kind`."""
    return Markup("data:{};base64,{}").format(kind, base64.b64encode(content).decode())


def _download(name: str, content: bytes) -> Download:
    """Offer `content` as the file `name`. It is compressed if it is too large, and has no link if
    it still is."""
    if len(content) <= MOST_EMBEDDED_BYTES:
        return Download(name, _data_link(content, "application/octet-stream"))
    if len(content := gzip.compress(content, 6, mtime=0)) <= MOST_EMBEDDED_BYTES:
        return Download(f"{name}.gz", _data_link(content, "application/gzip"))
    return Download(name, "")
