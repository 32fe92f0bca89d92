from flybots.render.playlist import default_title
from flybots.render.playlist import make_playlist as make_show

__all__ = ["default_title", "make_show"]
