import numpy as np


def shrunk(images: np.ndarray, pooling: int) -> np.ndarray:
    """By a triangle filter: each cell weighs a pixel by its own linear interpolant there."""

    def weights(pixels: int) -> np.ndarray:
        middles = np.arange(pooling / 2, pixels, pooling)
        centres = np.arange(pixels) + 0.5
        return (
            np.array([np.interp(centres, middles, one) for one in np.eye(len(middles))]) / pooling
        )

    return weights(images.shape[-2]) @ images @ weights(images.shape[-1]).T
