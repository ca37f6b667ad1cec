"""The old place of this module, until its last user has followed."""

from optnet.opensm.formats.upload_plan import *  # noqa: F403
