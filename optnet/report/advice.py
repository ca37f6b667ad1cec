"""A run's advice names its files, and its folder may have been renamed or moved since."""

import re
import shlex
from pathlib import Path

from optnet.campaign.store.folder import RESULT, read_json
from optnet.files.text import read_text
from optnet.infiniband.export import CHECK_IT, CHECKS, EXPORTED_FILES, LOAD_IT, in_folder
from optnet.infiniband.settings import CONFIGURATION


def advice_for(now: Path) -> list[str]:
    stored = read_json(now / RESULT, "outputs", "folder")
    text, was, here = "\n".join(stored["outputs"]), Path(stored["folder"]), now.resolve()
    for start, folder in ((LOAD_IT, here), (CHECK_IT, here / CHECKS)):
        command = in_folder(start, folder).replace("\\", "\\\\")
        text = re.sub(rf"(?m)^{start}: cd .* && ", command, text)
    for file in now.iterdir():
        old = re.escape(shlex.quote(str(was / file.name)))
        new = shlex.quote(str(file)).replace("\\", "\\\\")
        text = re.sub(rf"(?<![^\s=]){old}(?!\S)", new, text)
    return [*_stale_settings(here), *text.splitlines()]


def _stale_settings(folder: Path) -> list[str]:
    if not (folder / CONFIGURATION).is_file():
        return []
    for named in map(Path, re.findall(r"(?m)^\w+_file (/.*)", read_text(folder / CONFIGURATION))):
        is_ours = named.name in EXPORTED_FILES and (folder / named.name).is_file()
        if is_ours and named.parent.resolve() != folder:
            return [
                f"First correct {CONFIGURATION}: it names files in {named.parent}, but they are "
                f"now in {folder}."
            ]
    return []
