"""Serves a live site as a plain file server would, and opens its notebooks. For the tests and the benchmark."""

import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from simpler_nb.publishing.live.site import address_of
from tests.browser.lab import Notebook


class _Handler(SimpleHTTPRequestHandler):
    def send_header(self, name, value):
        if name == "Content-Length":
            self.server.sent += int(value)
        super().send_header(name, value)

    def log_message(self, *_):
        self.server.methods.add(self.command)


@contextmanager
def serving(folder):
    """Yields a server whose `url` is that of the folder, and whose `sent` counts the bytes of its files."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, directory=folder)) as server:
        server.url, server.sent, server.methods = f"http://127.0.0.1:{server.server_port}/", 0, set()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def open_notebook(context, site_url, name):
    page = context.new_page()
    page.set_default_timeout(180_000)
    page.goto(site_url + address_of(name))
    notebook = Notebook(page)
    notebook.wait_until_idle()
    return notebook
