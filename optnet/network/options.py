"""The old place of this module, until its last user has followed."""

from optnet.network.spec_grammar import *  # noqa: F403
