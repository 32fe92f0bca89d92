"""Gymnasium environments over `VecSim`."""
