from flybots.render.learning_curve import STEPS_LABEL

__all__ = ["STEPS_LABEL"]
