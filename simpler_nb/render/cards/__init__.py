"""Results as text, and as HTML that needs no script."""
