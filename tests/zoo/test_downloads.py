import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import huggingface_hub
import pytest

from fsl_plugins import InputError, download_model, load_model
from fsl_plugins.zoo import index


@pytest.fixture
def server(tiny_model):
    """Serves `replies` in turn, and then the real file."""
    real, replies, asked = tiny_model.read_bytes(), [], []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            status, length, body = replies.pop(0) if replies else (200, len(real), real)
            self.send_response(status)
            self.send_header("Content-Length", str(length))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{http.server_port}", replies, asked
        http.shutdown()


@pytest.fixture
def listed(tiny_model, tmp_path, monkeypatch):
    monkeypatch.setenv("FSL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(index, "INDEX", tmp_path / "index.json")
    real = tiny_model.read_bytes()

    def write(location, **changes):
        entry = dict(
            name="tiny", config="", data="", split="", seed=0, options="", results=[], terms=""
        )
        entry |= dict(size=len(real), sha256=hashlib.sha256(real).hexdigest(), location=location)
        index.INDEX.write_text(json.dumps(dict(format=1, models=[entry | changes])))

    return write


@pytest.mark.parametrize("fault", ["cut off", "warning page", "altered", "not found"])
def test_a_bad_download_leaves_nothing_and_a_retry_works(
    server, listed, tiny_model, tmp_path, fault
):
    (url, replies, asked), real = server, tiny_model.read_bytes()
    listed(f"{url}/tiny.safetensors")
    faults = {
        "cut off": (200, len(real), real[:1000]),
        "warning page": (200, 6, b"<html>"),
        "altered": (200, len(real), real[:-1] + bytes([real[-1] ^ 1])),
        "not found": (404, 0, b""),
    }
    replies.append(faults[fault])
    with pytest.raises(InputError, match="Nothing was kept"):
        download_model("tiny")
    assert [path for path in (tmp_path / "cache").rglob("*") if path.is_file()] == []
    assert download_model("tiny").read_bytes() == real
    assert load_model("tiny").preprocess.size == 32 and len(asked) == 2


def test_file_and_hub_locations(server, listed, tiny_model, monkeypatch):
    listed(tiny_model.as_uri())
    download_model("tiny").write_bytes(b"damaged in the cache")
    url, _, asked = server
    monkeypatch.setattr(huggingface_hub, "hf_hub_url", lambda repo, name: f"{url}/{repo}|{name}")
    listed("hf://owner/repo/small/tiny.safetensors")
    assert download_model("tiny").read_bytes() == tiny_model.read_bytes()
    assert asked == ["/owner/repo%7Csmall/tiny.safetensors"]


def test_an_index_cannot_write_outside_the_cache(listed, tiny_model):
    listed(tiny_model.as_uri(), sha256="../../../evil")
    with pytest.raises(InputError, match="no valid sha256"):
        download_model("tiny")
