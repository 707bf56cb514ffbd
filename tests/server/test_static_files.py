import mimetypes

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from earmark.server.static_files import PageFiles


@pytest.mark.parametrize(
    ("name", "kind"), [("a.js", "text/javascript"), ("a.css", "text/css"), ("a.html", "text/html")]
)
def test_media_types_do_not_depend_on_the_windows_registry(tmp_path, monkeypatch, name, kind):
    (file := tmp_path / name).write_text("content")
    mimetypes.guess_type(name)  # Loads the system's table, which would replace the patched one.
    monkeypatch.setitem(mimetypes.types_map, file.suffix, "text/plain")
    assert mimetypes.guess_type(name)[0] == "text/plain"
    app = FastAPI()
    app.mount("/static", PageFiles(directory=tmp_path))
    client = TestClient(app)
    response = client.get(f"/static/{name}")
    assert response.headers["content-type"] == f"{kind}; charset=utf-8"
    again = client.get(f"/static/{name}", headers={"if-none-match": response.headers["etag"]})
    assert (response.text, again.status_code) == ("content", 304)
