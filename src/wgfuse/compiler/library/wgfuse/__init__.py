"""wgfuse's own intrinsics and classes, as a kernel runs them."""
