"""Operations on single numbers, with the types and the errors that CPython and NumPy give them."""
