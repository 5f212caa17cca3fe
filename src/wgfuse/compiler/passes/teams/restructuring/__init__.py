"""Rewrites serial loops as parallel ones that do more work, for a team to share."""
