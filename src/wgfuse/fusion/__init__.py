"""Between the compiler and a runner: arguments in, a `Program` out, results back."""
