"""What the rules are given and what they return: facts, diagnostics, groups, fixes and the report."""
