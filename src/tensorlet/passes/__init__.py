"""Graph to graph: prune, inline, fold, simplify and lower."""
