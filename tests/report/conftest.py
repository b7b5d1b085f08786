import numpy as np
import pytest

import fastroc as fr


@pytest.fixture(scope="session")
def click_log():
    rng = np.random.default_rng(0)
    y, noise = (rng.random(3000) < 0.3).astype(int), rng.standard_normal(3000)
    return {
        "y": y,
        "old": 1 / (1 + np.exp(1 - noise - y)),
        "new": 1 / (1 + np.exp(1 - noise - 1.5 * y)),
        "country": rng.choice(["BR", "KR", "US"], 3000),
        "hour": rng.integers(2, size=3000),
    }


@pytest.fixture(scope="session")
def compared(click_log):
    return fr.evaluate(click_log, label="y", score=["old", "new"], by="country")


@pytest.fixture(scope="session")
def spam():
    return fr.from_table([[1203, 4], [31, 152]], classes=["ham", "spam"], positive="spam")


@pytest.fixture(scope="session")
def tiny():
    return fr.evaluate(label=[1, 0, 1, 0], score=[0.75, 0.625, 0.5, 0.25])


@pytest.fixture(scope="session")
def marked_up():
    classes = ["<script>alert(1)</script>", "=1+1", "[/bold] $\\oops{$", "_a|b\x1b[31m", "-1"]
    return fr.evaluate(label=classes * 2, proba=np.tile(np.eye(5) * 0.5 + 0.1, (2, 1)), classes=classes)
