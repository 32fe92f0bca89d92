"""A viser server that this machine alone can reach."""

import contextlib
import io
import socket
from importlib import resources

import viser
from viser._messages import RunJavascriptMessage

from flybots._support.checks import whole_number

HOST = "127.0.0.1"
LAST_PORT = 65535


class LocalServer(viser.ViserServer):
    """If `port` is taken it uses the next that is free; 0 is any."""

    def __init__(self, port: int) -> None:
        port = _free_port(whole_number("port", port, 0, LAST_PORT))
        with contextlib.redirect_stdout(io.StringIO()):  # viser's banner would spoil --json
            super().__init__(HOST, port, "flybots", verbose=False)
        self.gui.configure_theme(show_share_button=False, show_logo=False)
        self.gui.main_panel.dock_right()  # beside the scene, and not over it
        self.run_script((resources.files(__package__) / "page.js").read_text())

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.get_port()}"

    def run_script(self, source: str) -> None:
        """In every page, present or to come, and at this time of a recording."""
        self._websock_server.queue_message(RunJavascriptMessage(source))

    def request_share_url(self, verbose: bool = True) -> None:
        """Hiding the button is not enough: any page that connects could ask for a tunnel."""

    def stop(self) -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            super().stop()


def _free_port(first: int) -> int:
    """viser would search by itself, but it hangs if it runs past the last port."""
    for port in range(first, LAST_PORT + 1):
        with contextlib.suppress(OSError), socket.create_server((HOST, port)):
            return port
    return 0
