"""The old place of this module, until its last user has followed."""

from optnet.opensm.export.outputs import *  # noqa: F403
