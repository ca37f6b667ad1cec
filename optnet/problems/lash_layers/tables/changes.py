"""The old place of this module, until its last user has followed."""

from optnet.problems.lash_layers.changes import *  # noqa: F403
