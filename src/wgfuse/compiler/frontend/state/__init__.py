"""What the evaluator knows at each point: the heap, variables, and the decisions it has taken."""
