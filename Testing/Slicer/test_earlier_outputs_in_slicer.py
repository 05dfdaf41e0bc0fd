from DoseEvaluationLib.scene.evaluation import keep_report_folder


def test_an_overwritten_report_does_not_keep_the_earlier_patients_maps(tmp_path):
    for folder, names in (("earlier", ("filled.nrrd", "notes.txt")), ("made", ())):
        (tmp_path / folder).mkdir()
        for name in ("report.html", "results.json", *names):
            (tmp_path / folder / name).write_text(folder)
    assert not keep_report_folder(
        {"report": tmp_path / "made" / "report.html", "summary": {}}, tmp_path / "earlier", True
    )
    left = {file.name: file.read_text() for file in (tmp_path / "earlier").iterdir()}
    assert left == {"report.html": "made", "results.json": "made", "notes.txt": "earlier"}
