"""A real kernel, and a stand-in for JupyterLab that sends it what JupyterLab sends."""

import ast
from itertools import count

from jupyter_client.manager import KernelManager


class Kernel:
    def __init__(self, folder):
        self.manager = KernelManager(transport="ipc", ip=f"{folder}/kernel")
        self.manager.start_kernel()
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(60)

    def send(self, code, cell=None, silent=False, **metadata):
        content = {"code": code, "silent": silent, "store_history": not silent, "stop_on_error": False}
        metadata |= {"cellId": cell} if cell else {}
        message = self.client.session.msg("execute_request", content, metadata=metadata)
        self.client.shell_channel.send(message)
        self.request = message["header"]["msg_id"]

    def output(self, until="idle"):
        parts = []
        while True:
            message = self.client.get_iopub_msg(timeout=60)
            content = message["content"] if message["parent_header"].get("msg_id") == self.request else {}
            parts += [content.get("text", ""), content.get("evalue", ""), content.get("data", {}).get("text/plain", "")]
            if until in (content.get("execution_state"), content.get("text", "").strip()):
                return "".join(parts).strip()

    def __call__(self, code, cell=None, **options):
        self.send(code, cell, **options)
        return self.output()

    def names(self):
        return self("print(*[task.name for task in g.tasks])").split()


class Notebook:
    """`cells` has sources by id, from top to bottom. Without the extension, it tells only of deleted cells."""

    ids = (f"cell-{number}" for number in count())

    def __init__(self, kernel, *sources, extension=True):
        self.kernel, self.extension, self.deleted = kernel, extension, []
        self.cells = {next(self.ids): source for source in sources}

    def id(self, position):
        return list(self.cells)[position]

    def insert(self, position, source, cell=None):
        cells = list(self.cells.items())
        cells.insert(position, (cell or next(self.ids), source))
        self.cells = dict(cells)

    def edit(self, position, source):
        self.cells[self.id(position)] = source

    def move(self, position, to):
        cell = self.id(position)
        self.insert(to, self.cells.pop(cell), cell)

    def delete(self, position):
        self.deleted.append(self.id(position))
        del self.cells[self.id(position)]

    def restore(self, cells):
        """As undoing does: cells come back with their ids."""
        self.cells, self.deleted = dict(cells), [cell for cell in self.deleted if cell not in cells]

    def run(self, *positions):
        """Returns what the last one printed. An empty cell is not sent."""
        said = ""
        for cell in (self.id(position) for position in positions):
            if self.cells[cell].strip():
                deleted, self.deleted = self.deleted, []
                said = self.kernel(self.cells[cell], cell, deletedCells=deleted, **self._cell_order())
        return said

    def run_from(self, position):
        return self.run(*range(position, len(self.cells)))

    def value(self, expression):
        """From no cell, as the extension tells of an edit."""
        return ast.literal_eval(self.kernel(f"print(repr({expression}))", silent=True, **self._cell_order()))

    def _cell_order(self):
        return {"simplerNbCells": list(self.cells.items())} if self.extension else {}
