"""The old place of this module, until its last user has followed."""

from optnet.opensm.check.credit_loops import *  # noqa: F403
