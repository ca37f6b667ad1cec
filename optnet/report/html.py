"""Fill a page's template. All that the page shows or offers is inside it, so it can be mailed."""

import base64
import gzip
from pathlib import Path
from typing import Any

import jinja2

from optnet.files.writing import replacing
from optnet.quantities import counted
from optnet.report.reproduction import CAMPAIGN_FILE

MOST_EMBEDDED_BYTES = 2**20  # of one file


def write_page(template: str, folder: Path, **values: Any) -> Path:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("optnet.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.globals.update(
        campaign_file=CAMPAIGN_FILE,
        counted=counted,
        text_link=lambda text: _embedded(text.encode(), "text/plain"),
        # As images, so that nothing inside a figure can act on the page.
        picture=lambda name: _embedded((folder / name).read_bytes(), "image/svg+xml"),
        data=lambda name: _download(folder / name),
    )
    page = environment.get_template(template).render(**values)
    with replacing(path := folder / "report.html") as file:
        file.write(page)
    return path


def _embedded(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _download(path: Path) -> tuple[str, str]:
    """A file's name and its link, which is empty if the file is too large even when compressed."""
    content = path.read_bytes()
    if len(content) <= MOST_EMBEDDED_BYTES:
        return path.name, _embedded(content, "application/octet-stream")
    if len(content := gzip.compress(content, 6, mtime=0)) <= MOST_EMBEDDED_BYTES:
        return f"{path.name}.gz", _embedded(content, "application/gzip")
    return path.name, ""
