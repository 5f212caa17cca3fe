"""The methods, one to a file. Each proposes candidates, and learns from their costs."""
