"""The ways in which a user writes a program: notebook cells, a scene test, or a tile kernel."""
