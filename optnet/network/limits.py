"""The old place of this module, until its last user has followed."""

from optnet.network.fabric import *  # noqa: F403
