"""The implementation of the tile language, and of the automatic placement of its flags."""
