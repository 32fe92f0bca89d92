import numpy as np
import pytest
from scipy import stats

import flybots
from flybots.episodes.intervals import over_seeds, return_interval, wilson


def by_scipy(hits, trials):
    return [100 * end for end in stats.binomtest(hits, trials).proportion_ci(method="wilson")]


@pytest.mark.parametrize(
    ("hits", "trials"), [(0, 1), (1, 1), (0, 20), (7, 20), (999, 1000), (1000, 1000)]
)
def test_wilsons_interval_is_scipys(hits, trials):
    low, high = wilson(100 * hits / trials, trials)
    assert [low, high] == pytest.approx(by_scipy(hits, trials))
    assert 0 <= low <= 100 * hits / trials <= high <= 100


def test_every_share_of_episodes_has_its_interval():
    options = {"max_episode_steps": 300, "action_delay": 0.03, "per_episode": True}
    report = flybots.evaluate("race", "race", 40, **options)
    shares = {key for key in report if key.startswith("pct_") and not key.endswith("_interval")}
    assert 0 < report["pct_success"] < 100
    assert "pct_gate_in_view_interval" not in report
    for key in shares - {"pct_gate_in_view"}:
        assert report[f"{key}_interval"] == pytest.approx(by_scipy(round(report[key] * 0.4), 40))
    returns = [episode["return"] for episode in report["per_episode"]]
    expected = stats.ttest_1samp(returns, 0).confidence_interval()
    assert return_interval(report) == pytest.approx(list(expected), rel=1e-5)


class SharedFate(flybots.Task):
    options = {"drones": 4, "max_episode_steps": 1}

    def spawn(self, random):
        return {"luck": random.shared(random.uniform(0, 1))}

    def success(self, drones):
        return drones.luck < 0.7


def test_the_interval_covers_the_truth_when_the_drones_of_a_world_fail_together():
    def idle(observations):
        return np.zeros((len(observations), 4))

    reports = [flybots.evaluate(SharedFate, idle, 30, seed) for seed in range(100)]
    low, high = np.transpose([report["pct_success_interval"] for report in reports])
    assert np.mean((low < 70) & (high > 70)) >= 0.9  # counting drones would cover 67%
    assert reports[0]["seats"][3]["pct_success_interval"] == reports[0]["pct_success_interval"]


def test_over_seeds_it_is_students_but_a_share_is_never_certain_or_impossible():
    for key, values in [("lap_time", [3.5, 3.6, 3.9]), ("pct_success", [60.0, 70.0, 65.0, 75.0])]:
        expected = stats.ttest_1samp(values, 0).confidence_interval()
        assert over_seeds(key, values, 1000) == pytest.approx(list(expected))
    assert over_seeds("pct_success", [100.0] * 3, 1000) == pytest.approx(by_scipy(3000, 3000))
    assert over_seeds("pct_success", [0.0, 100.0], 1000) == [0, 100]
    assert over_seeds("pct_success", [90.0], 1000) is None
