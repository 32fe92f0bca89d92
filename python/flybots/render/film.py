from flybots.render.video import Video as Film

__all__ = ["Film"]
