"""Python source to kernel source, with no GPU needed. `pipeline` is the way in."""
