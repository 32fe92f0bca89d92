import numpy as np
import pytest

from flybots.learn.algorithms.optimisers import Adam, Soap


def test_adam_matches_torchs():
    torch = pytest.importorskip("torch")
    ours, adam = np.zeros(20, np.float32), Adam(20)
    theirs = torch.zeros(20, requires_grad=True)
    optimizer = torch.optim.Adam([theirs], lr=0.01, eps=1e-5)
    sizes = np.logspace(-7, 1, 20)
    for gradient in (sizes * np.random.default_rng(0).normal(size=(50, 20))).astype(np.float32):
        theirs.grad = torch.tensor(gradient)
        optimizer.step()
        ours -= adam.step(gradient, 0.01)
    np.testing.assert_allclose(ours, theirs.detach().numpy(), atol=1e-6)


def test_soap_reaches_the_least_squares_fit_of_correlated_inputs_long_before_adam():
    random = np.random.default_rng(0)
    inputs = random.normal(size=(500, 1)) + 0.03 * random.normal(size=(500, 8))
    inputs = np.hstack([inputs, np.ones((500, 1))])
    targets = inputs @ random.normal(size=(9, 3)) + 0.01 * random.normal(size=(500, 3))
    best = np.linalg.lstsq(inputs, targets)[0]

    def error_after_descent(descent):
        weights = np.zeros((9, 3), np.float32)
        for rate in np.linspace(0.03, 0, 400):
            gradient = inputs.T @ (inputs @ weights - targets) / 500
            weights -= descent.step(gradient.ravel().astype(np.float32), rate).reshape(9, 3)
        return np.abs(weights - best).max()

    assert error_after_descent(Soap(27, (8, 3))) < 0.02
    assert error_after_descent(Adam(27)) > 0.5
