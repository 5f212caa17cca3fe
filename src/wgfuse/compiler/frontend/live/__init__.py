"""Live Python objects: reading them, and guarding the compiled code against changes to them."""
