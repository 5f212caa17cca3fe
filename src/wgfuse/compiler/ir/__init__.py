"""The typed, structured intermediate representation that all stages share."""
