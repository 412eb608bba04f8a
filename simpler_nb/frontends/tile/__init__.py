"""The tile language, and the placing of its flags."""
