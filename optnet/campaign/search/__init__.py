"""From a Plan to measured designs: the search's loop, its proofs, and the choice of winners."""
