def spoil(run):
    """For `on_progress`: ruins a random search near its end, so that its last is not its best."""
    if run.learner.iteration == run.learner.iterations - 1:
        run.learner.current.parameters = -run.learner.current.parameters
