"""Applies the rules, and looks for proof that their warnings are errors."""
