import pytest

from dme_plugin import EvaluatorContext, InputError, Settings
from dme_plugin.executors.shipping import Manifest
from tests.ray.probe import Probe


@pytest.fixture
def file(tmp_path):
    (tmp_path / "task").mkdir()
    (tmp_path / "task" / "score").write_text("1")
    return tmp_path / "task" / "score"


def pack(file):
    return Manifest.pack(Probe(Settings(), EvaluatorContext(file.parent)), ())


def test_a_file_that_changes_before_it_is_uploaded_is_refused(file):
    manifest = pack(file)
    file.write_text("1000")
    with pytest.raises(InputError, match="score: changed while"):
        manifest.read()


def test_a_worker_that_starts_after_an_edit_gets_the_original_and_notices_its_loss(file, tmp_path):
    manifest = pack(file)
    contents = manifest.read()
    file.write_text("1000")
    installation = manifest.unpack(tmp_path / "copy", lambda: contents)
    copy = installation.context.folder / "score"
    assert (copy.read_text(), installation.differences([copy])) == ("1", {})
    copy.unlink()
    assert installation.differences([copy]) == {file: ""}
