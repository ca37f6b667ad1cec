"""The old place of this module, until its last user has followed."""

from optnet.opensm.export.settings import *  # noqa: F403
