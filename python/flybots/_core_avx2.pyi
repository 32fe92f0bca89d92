from flybots._core_baseline import *  # noqa: F403
