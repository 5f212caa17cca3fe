"""SciPy. Each of its modules is registered once the user has imported it."""
