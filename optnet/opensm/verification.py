"""The old place of this module, until its last user has followed."""

from optnet.opensm.check.verification import *  # noqa: F403
