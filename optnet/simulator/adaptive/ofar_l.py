"""OFAR-L: OFAR without local misroutes once a packet has left its source group."""

from optnet.simulator.adaptive.definition import AdaptiveRouting
from optnet.simulator.adaptive.ofar import advance
from optnet.simulator.adaptive.ofar_rule import PARAMETERS, avoidance, ofar_router

OFAR_L = AdaptiveRouting(PARAMETERS, ofar_router(advance, misroutes_locally=False), avoidance)
