"""Histogram trees for weighted rows.

binning, levels    choose how each column maps to a one-byte key
keys               applies that map
rows               a block of binned rows, with their labels and weights
growing            grows a tree, by driving the next three stages
ahead              grows a few trees at once, each on a thread
frontier           plans which leaves to split next
histograms         on a block of rows: partitions them and sums their weights by key and class
splitting          finds a node's best split from its histogram
routing            finds the leaf of every row
forest, predictor  hold fitted trees, and score new rows with them
"""
