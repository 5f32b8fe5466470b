from tests.damage import DAMAGES, READING, RESUMING, Project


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
