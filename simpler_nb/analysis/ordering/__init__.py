"""What the edges do and do not order: races, lifetimes, and the reasons."""
