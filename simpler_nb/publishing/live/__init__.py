"""Builds the live site: JupyterLite, which is JupyterLab without a server, on Pyodide, which is Python in a browser."""
