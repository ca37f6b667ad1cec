"""The old place of this module, until its last user has followed."""

from optnet.opensm.formats.net_file import *  # noqa: F403
