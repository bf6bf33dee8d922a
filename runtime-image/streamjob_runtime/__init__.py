"""The code that a worker runs: storage, the data path, coordination and the output commit."""
