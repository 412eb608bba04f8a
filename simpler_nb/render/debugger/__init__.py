"""The debugger: its session in Python, its panes in the browser, and its exported page."""
