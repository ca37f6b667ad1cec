"""The old place of this module, until its last user has followed."""

from optnet.network.generators.low_diameter import *  # noqa: F403
