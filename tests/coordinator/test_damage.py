import pytest

from bitnas.coordinator.evaluation import out_of_fold_of
from bitnas.errors import UserError
from bitnas.model.out_of_fold import OUT_OF_FOLD_FILE, named_copy
from bitnas.storage import write_whole
from bitnas.tracking.store import state_folder
from tests.damage import DAMAGES, READING, RESUMING, Project
from tests.tracking.tools import add_version, open_run


def test_every_stored_file_cut_short_is_rebuilt_or_named(project, search):
    stored, cut = Project(project, project / "data"), DAMAGES["short by 10 bytes"]
    named = [file for file in stored.files if stored.survives([file], cut, READING)]
    assert {file.name for file in named} == {
        "mlflow.db",
        "0.2.json",
        "model.onnx",
        "provenance.json",
    }
    rebuilt = [file for file in stored.files if file not in named and "spare" not in file.name]
    assert {".npy", ".db", ".safetensors", ".json", ".log"} <= {file.suffix for file in rebuilt}
    assert not stored.survives(rebuilt, cut, RESUMING)


@pytest.mark.parametrize("content", [b"", b"PK cut short"])
def test_the_damaged_copy_of_the_out_of_fold_predictions_is_the_one_named(project, content):
    add_version(open_run(), "one", files={OUT_OF_FOLD_FILE: content})
    with pytest.raises(UserError, match=f"{OUT_OF_FOLD_FILE} is missing or damaged. Restore"):
        out_of_fold_of("xray/1")
    write_whole(named := named_copy(state_folder(), content), content)
    with pytest.raises(UserError, match=f"{named.name} is missing or damaged. Delete"):
        out_of_fold_of("xray/1")
