"""From a policy to a flight. `flybots.fly` is the way in, and `supervisor` is the state machine."""
