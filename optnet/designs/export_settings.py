"""The settings that a run was given for its export, which its folder keeps for later exports."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from optnet.helpers.errors import InputError
from optnet.helpers.files.inputs import digest_of
from optnet.opensm.export.deployment import Deployment
from optnet.opensm.site import SiteFile
from optnet.store.documents import decoding, read_json, write_json
from optnet.store.migrations.exports import export_settings_in_campaign
from optnet.store.run_inputs import CAMPAIGN, run_holding

EXPORT_SETTINGS = "export-settings.json"
SITE_COPY = "given-site"  # a folder with the site's files, as the run read them
KEPT_FILES = (EXPORT_SETTINGS, f"{SITE_COPY}/*")


@dataclass(frozen=True)
class ExportSettings:
    """The `--lanes`, `--manager`, `--replace-adaptive` and `--site` of the run in `folder`."""

    folder: Path
    lanes: int | None
    managers: tuple[str, ...]
    replace_adaptive: bool
    site_files: Mapping[Path, str]  # the digest of each when the run read it, opensm.conf first

    def changed_site_files(self) -> list[Path]:
        """The site's files that have changed since the run. One that is gone does not count."""
        digests = self.site_files.items()
        return [path for path, digest in digests if digest_of(path) not in ("", digest)]

    def site(self) -> Path | None:
        """The path of an opensm.conf with the site's settings as the run was given them.

        That is the site's own file, or the run's copy if that is gone. If the site's files have
        changed, only the user can say which should count, so this is refused.
        """
        if not self.site_files:
            return None
        original = next(iter(self.site_files))
        copy = self.folder / SITE_COPY / original.name
        has_copy = all(
            digest_of(copy.with_name(path.name)) == digest
            for path, digest in self.site_files.items()
        )
        if changed := self.changed_site_files():
            remedy = f"Give --site {shlex.quote(str(original))} for the site as it is now"
            if has_copy:
                remedy += f", or --site {shlex.quote(str(copy))} for the site as it was"
            raise InputError(f"{changed[0]} has changed since the run {self.folder}. {remedy}.")
        gone = [path for path in self.site_files if not path.is_file()]
        if not gone:
            return original
        if has_copy:
            return copy
        raise InputError(
            f"{gone[0]} is gone, and the run {self.folder} kept to it. Give --site with the site's "
            "opensm.conf."
        )

    def save(self, folder: Path) -> None:
        """Write these settings into a run's folder, with any copies of the site's files."""
        for path in self.site_files:
            copy = self.folder / SITE_COPY / path.name
            if copy.is_file() and folder != self.folder:
                (folder / SITE_COPY).mkdir(exist_ok=True)
                SiteFile.read(copy).write(folder / SITE_COPY / path.name)
        content = {
            "lanes": self.lanes,
            "managers": self.managers,
            "replace_adaptive": self.replace_adaptive,
            "site_files": {str(path): digest for path, digest in self.site_files.items()},
        }
        write_json(folder / EXPORT_SETTINGS, content)


def save_export_settings(deployment: Deployment, folder: Path) -> None:
    """Store a run's deployment in its folder, with a copy of the site's files.

    Nothing is written for a run that was given no such settings.
    """
    site = deployment.site
    if not (deployment.lanes or deployment.managers or site.files):
        return
    for path, file in site.files.items():
        copy = folder / SITE_COPY / path.name
        copy.parent.mkdir(exist_ok=True)
        file.write(copy)
    digests = {path: file.digest for path, file in site.files.items()}
    ExportSettings(
        folder, deployment.lanes, deployment.managers, deployment.replace_adaptive, digests
    ).save(folder)


def load_export_settings(folder: Path) -> ExportSettings | None:
    """Read the settings of the run that a design's folder belongs to, or None if it has none.

    The folder may be the run's own, or that of a member of its front or of a baseline.
    """
    folder = run_holding(folder)
    path = folder / EXPORT_SETTINGS
    with decoding(path if path.is_file() else folder / CAMPAIGN):
        stored = read_json(path) if path.is_file() else export_settings_in_campaign(folder)
        if stored is None:
            return None
        return ExportSettings(
            folder.absolute(),
            stored["lanes"],
            tuple(stored["managers"]),
            stored["replace_adaptive"],
            {Path(name): digest for name, digest in stored["site_files"].items()},
        )
