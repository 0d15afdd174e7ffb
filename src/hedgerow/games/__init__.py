"""Zero-sum games, given as a matrix or by oracles, and prediction with expert advice."""
