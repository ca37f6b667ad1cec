"""Notice when a file that the administrator or a scheduler writes has changed."""

import hashlib
from pathlib import Path


def digest_of(path: str | None) -> str:
    """A digest of a file's content, or "" if there is no such file."""
    try:
        return hashlib.sha256(Path(path).read_bytes()).hexdigest() if path else ""
    except OSError:
        return ""


class WatchedFile:
    """A file, with the digest of the content that was last acted on."""

    def __init__(self, path: str | None, is_known: bool = True) -> None:
        """Start watching. If `is_known` is false, the present content counts as a change."""
        self._path = path
        self.digest = self._last_seen = digest_of(path) if is_known else ""

    def has_changed(self) -> bool:
        """Return true once for each new content of the file.

        The content must be the same at two calls in a row, since a file that is being rewritten
        is empty for a moment.
        """
        before, self._last_seen = self._last_seen, digest_of(self._path)
        if self._last_seen != before or self._last_seen == self.digest:
            return False
        self.digest = self._last_seen
        return True
