"""The 3-D view in a browser, on viser. It needs the viewer extra."""

from flybots.checks import import_extra

import_extra("viser", "viewer", "the 3-D viewer")

from flybots.viewer.live import Viewer, view_episode  # noqa: E402

__all__ = ["Viewer", "view_episode"]
