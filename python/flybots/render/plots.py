from flybots.render.episode_figure import plot_episode

__all__ = ["plot_episode"]
