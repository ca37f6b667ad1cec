"""Why two features may fail to meet. A refusal that is not listed here fails the crossings."""

import re

ACCEPTED = {
    "The routing or the problem is defined for another family of fabrics.": [
        r"is no dragonfly",
        r"dor (cannot go round failed links|needs a torus)",
        r"dort needs an ndt: spec",
        r"ftree needs hosts on leaves",
        r"intermediate nodes need a torus",
        r"Give a twin torus",
    ],
    "The problem does not search what the key asks for.": [
        r"problem\.(lanes|paths|site): unknown key",
        r"problem\.lanes: this is for the routes that are searched",
        r"problem\.routing: .* Choose from: valiant",
    ],
    "The design has nothing of the kind that is asked for.": [
        r"has no forwarding tables",
        r"some cables have no length",
        r"equal lanes on all links",
        r"has no loads that can be counted",
        r"(has no|have a) port configuration",
    ],
    "The figure does not depend on jobs, or needs phases where the traffic is a matrix.": [
        r"takes no allocations",
        r"phases need the header",
    ],
    "Stock InfiniBand cannot run the routing, or not safely.": [
        r"InfiniBand cannot choose a lane by destination",
        r"the two directions of a pair have different SLs",
    ],
    "A pair's paths share its lane, and minimal routes off a tree need several.": [
        r"all paths share one lane"
    ],
    "The driver needs something that the problem does not have.": [r"this driver needs"],
}


def assert_is_accepted_refusal(outcome):
    assert outcome.status in (1, 2), outcome
    (message,) = (outcome.out + outcome.err).splitlines()
    patterns = [pattern for patterns in ACCEPTED.values() for pattern in patterns]
    if not any(re.search(pattern, message) for pattern in patterns):
        raise AssertionError(f"This refusal is not listed: {message}")
