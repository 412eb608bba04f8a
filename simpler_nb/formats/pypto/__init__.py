"""Reads a PyPTO build folder as text, to lead from the generated C++ back to the Python. No code is run."""
