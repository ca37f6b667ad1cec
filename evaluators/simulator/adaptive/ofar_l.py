"""OFAR-L: OFAR without local misroutes once a packet has left its source group."""

from optnet.evaluators.simulator.adaptive.definition import AdaptiveRouting
from optnet.evaluators.simulator.adaptive.ofar import advance
from optnet.evaluators.simulator.adaptive.ofar_rule import PARAMETERS, ofar_router, safeguard

OFAR_L = AdaptiveRouting(PARAMETERS, ofar_router(advance, misroutes_locally=False), safeguard)
