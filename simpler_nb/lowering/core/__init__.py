"""From tile programs and graphs to source code and plans, without a front end."""
