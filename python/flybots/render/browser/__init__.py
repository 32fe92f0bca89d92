"""Scenes in a browser, for replay pages and the live viewer. It needs the viewer extra."""

from flybots._support.checks import import_extra

import_extra("viser", "viewer", "the 3-D viewer")
