import numpy as np
import pytest

import fastroc as fr

RNG = np.random.default_rng(0)
LABEL = RNG.random(400) < 0.3
SCORE = 1 / (1 + np.exp(1.5 - RNG.standard_normal(400) - LABEL))


def test_probabilities_get_their_calibration_ratio_and_normalized_entropy():
    report, rate = fr.evaluate(label=LABEL, score=SCORE), LABEL.mean()
    entropy = -rate * np.log(rate) - (1 - rate) * np.log(1 - rate)
    assert report["calibration_ratio"].value == pytest.approx(SCORE.mean() / rate)
    assert report["normalized_entropy"].value == pytest.approx(report["log_loss"].value / entropy)


def test_a_loss_is_resampled_only_if_it_was_named():
    report = fr.evaluate(label=LABEL, score=SCORE, ci="bootstrap", resamples=50, also=["calibration_ratio"])
    assert report["normalized_entropy"].method == "delta method, log scale"
    assert report["calibration_ratio"].method.startswith("bootstrap")


@pytest.mark.parametrize("metric", ["auc", "gini", "ks", "average_precision", "pauc@0.1"])
@pytest.mark.parametrize("options", [{}, {"cluster": np.arange(400) // 4}, {"ci": None}])
def test_any_ranking_metric_notes_a_reversed_score(metric, options):
    options = {"label": LABEL, "metrics": [metric], "resamples": 20, **options}
    assert "check positive and direction" in fr.evaluate(score=-SCORE, **options)[metric].note
    assert "direction" not in fr.evaluate(score=SCORE, **options)[metric].note
