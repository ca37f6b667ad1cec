"""From a design to the files that stock OpenSM loads, within the settings of a site."""

from optnet.opensm.export.deployment import *  # noqa: F403
from optnet.opensm.export.files import *  # noqa: F403
