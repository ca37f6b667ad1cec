"""What a plug-in's folder was made from, and whether that is still so."""

from pathlib import Path

from optnet.helpers.files.inputs import digest_of
from optnet.helpers.validation import StrictModel
from optnet.live.compiling import digest_of_sources
from optnet.live.layout import INSTALLATION, LIBRARY, PROGRAM, SETTINGS


class Installation(StrictModel):
    """The content of the folder's installation.json."""

    command: str  # with which a shell would make the folder again
    sources: str  # the digest of the library's sources
    originals: dict[str, str]  # the digests of the site's files that were copied, by their paths
    copies: dict[str, str]  # those of the policy and the partitions in the folder, by their names

    def changes(self, folder: Path) -> list[str]:
        """Say what is no longer as it was installed, each with its mend."""
        again = f"install again and restart OpenSM. The command was: {self.command}"
        found = [
            f"{folder / name} is missing. To mend that, {again}"
            for name in (LIBRARY, PROGRAM, SETTINGS)
            if not (folder / name).is_file()
        ]
        if self.sources != digest_of_sources():
            found.append(f"Another version of optnet made this folder. To upgrade it, {again}")
        for path, digest in self.originals.items():
            if change := _change_of(Path(path), digest):
                found.append(f"{path} {change}, and OpenSM has the old copy. Check it, {again}")
        for name, digest in self.copies.items():
            if change := _change_of(folder / name, digest):
                found.append(
                    f"{folder / name} {change}, and is no longer a copy of the site's. Put any "
                    f"changes into the site's file, remove the copy, {again}"
                )
        return found


def read_installation(folder: Path) -> Installation | None:
    """Read the folder's record, or return None if there is none that this release can read."""
    try:
        return Installation.model_validate_json((folder / INSTALLATION).read_bytes())
    except (OSError, ValueError):
        return None


def _change_of(path: Path, digest: str) -> str:
    """Say in a few words how a file differs from the one with this digest, or return ""."""
    try:
        now = digest_of(path)
    except OSError:
        return "cannot be read"
    if now == digest:
        return ""
    return "has changed since the plug-in was installed" if now else "is gone"
