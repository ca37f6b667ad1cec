"""The old place of this module, until its last user has followed."""

from optnet.network.formats.ibnetdiscover import *  # noqa: F403
