"""The old place of this module, until its last user has followed."""

from optnet.network.generators.specs import *  # noqa: F403
