"""Videos and figures, made with no display, browser or GPU.

Each name loads its module when first used, so that nothing waits for Matplotlib until it draws.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from flybots.render.curve_figure import render_learning_curve as render_learning_curve
    from flybots.render.episode_figure import plot_episode as plot_episode
    from flybots.render.learning_curve import save_learning_curve as save_learning_curve
    from flybots.render.track_figure import render_track as render_track
    from flybots.render.variation_figure import plot_variation as plot_variation
    from flybots.render.video import render_episode as render_episode

_MODULES = {
    "plot_episode": "episode_figure",
    "plot_variation": "variation_figure",
    "render_episode": "video",
    "render_learning_curve": "curve_figure",
    "render_track": "track_figure",
    "save_learning_curve": "learning_curve",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
