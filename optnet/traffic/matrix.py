"""The old place of this module, until its last user has followed."""

from optnet.traffic.model import *  # noqa: F403
