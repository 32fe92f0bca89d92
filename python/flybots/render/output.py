from flybots.render.arguments import VIEWS, check_angle, check_output, time_limit

__all__ = ["VIEWS", "check_angle", "check_output", "time_limit"]
