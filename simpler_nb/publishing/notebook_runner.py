"""Runs a notebook from top to bottom in a kernel of its own."""

import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import zmq
from jupyter_client.asynchronous.client import AsyncKernelClient
from jupyter_client.channels import AsyncZMQSocketChannel
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient

CELL_SECONDS = 600


class _WakefulChannel(AsyncZMQSocketChannel):
    """Does not sleep through a reply that arrives just before it sends.

    nbclient answers for Output widgets on the socket on which it awaits a cell's reply. jupyter_client sends behind
    asyncio's back, and that uses up the socket's one signal that something has come. Asking for its events renews it.
    """

    def send(self, msg: dict[str, Any]) -> None:
        super().send(msg)
        self.socket.get(zmq.EVENTS)


class _Client(AsyncKernelClient):
    shell_channel_class = _WakefulChannel


def run_notebook(notebook: Any, set_up: str = "pass", folder: Path | None = None) -> None:
    """Run a notebook in `folder`, or in a temporary folder, and store the outputs in the notebook.

    It uses local sockets, so that Jupyter kernels that start together do not compete for ports.
    """
    with tempfile.TemporaryDirectory() as scratch:
        sockets = {"transport": "ipc", "ip": f"{scratch}/kernel"} if os.name == "posix" else {}
        manager = AsyncKernelManager(client_factory=_Client, **sockets)
        client = NotebookClient(
            notebook,
            manager,
            timeout=CELL_SECONDS,
            resources={"metadata": {"path": str(folder or scratch)}},
            extra_arguments=[f"--IPKernelApp.exec_lines={set_up}"],
        )
        client.execute(cleanup_kc=True, stderr=subprocess.DEVNULL)  # ipykernel at times complains as it shuts down
