"""A worker's sequence of phases: start, plan, map, reduce and commit."""
