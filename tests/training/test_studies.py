"""The disk that a study of a training strategy takes."""

import pytest

from dme_plugin import InputError
from dme_plugin.studies.results import load_study
from tests.studies.support import run
from tests.training.enumerable import PROBLEM, save_digits, settings


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    shared = settings(save_digits(tmp_path_factory.mktemp("digits")), samples=24, batch=8)
    return {"strategies": ["rs-grpo"], "problems": [{"problem": PROBLEM}], "seeds": 1, "settings": shared}


def saved(folder):
    return list(folder.rglob("training.pt"))


def test_weights_are_kept_unless_the_study_says_otherwise(study, tmp_path):
    run(study, tmp_path)
    assert len(saved(tmp_path)) == 1
    assert run(study, tmp_path, seeds=2, keep_weights="false").finished == 2
    assert not saved(tmp_path)
    with pytest.raises(InputError, match=r"seed-0: cannot go on.*deleted its weights"):
        run(study, tmp_path, seeds=2, samples=32)
    assert load_study(tmp_path).finished == 2
