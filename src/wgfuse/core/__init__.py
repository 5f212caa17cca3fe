"""What every layer shares: errors, `Program`, and random numbers."""
