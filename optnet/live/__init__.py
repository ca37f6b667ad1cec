"""optnet as a routing engine inside OpenSM. The C of the plug-in is in `plugin/`."""
