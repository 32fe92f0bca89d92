"""What is simulated, apart from the track: the vehicle, its camera, residuals and paths."""
