"""The old place of this module, until its last user has followed."""

from optnet.opensm.formats.lfts import *  # noqa: F403
