"""A session's report, as a notebook shows it."""

import ipu


def test_it_works_in_a_frame_and_leaves_the_notebook_alone(blank, model, tmp_path):
    session = ipu.Session(model, tiles=16, precision="f16")
    cell = session.report()._repr_html_()
    (notebook := tmp_path / "notebook.html").write_text(f"<h1>A notebook</h1>{cell}{cell}")
    blank.goto(notebook.as_uri())
    for frame in blank.main_frame.child_frames:
        frame.wait_for_selector("body[data-ready]")
        assert f"{session.cycles:,}" in frame.inner_text("body")
        frame.locator("#heat canvas").press("End")
        assert frame.input_value("#tile-number") == "15"
    assert len(blank.main_frame.child_frames) == 2
    assert (blank.url, blank.inner_text("body").strip()) == (notebook.as_uri(), "A notebook")
