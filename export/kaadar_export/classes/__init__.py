"""The classes' graph and what is stored beside it, from NumPy alone."""
