"""The smallest enclosing ball, and novelty detection by a ball in a kernel's feature space (SVDD)."""
