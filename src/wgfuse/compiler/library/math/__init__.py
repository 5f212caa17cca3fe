"""Functions of single numbers: `math`, `cmath`, and the ufuncs of NumPy that match them."""
