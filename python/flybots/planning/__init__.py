"""The time-optimal flight of an ideal drone, as a yardstick for racers."""
