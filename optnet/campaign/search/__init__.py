"""From a Plan to measured designs: loop, guard, proofs, measuring."""
