from flybots.render.browser.scene_graph import browser_view

__all__ = ["browser_view"]
