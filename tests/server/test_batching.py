import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from api_client import client_for
from sounds import PITCHES, sound, write

import earmark
from earmark.inference.runner import Runner
from earmark.server.batching import Batcher


def test_waiting_uploads_share_a_batch_and_each_gets_its_own_answer(tmp_path, monkeypatch):
    model = earmark.load(threads=1)
    paths = [write(tmp_path / f"{n}.wav", sound([*PITCHES][n % 3], n)) for n in range(6)]
    paths[3].write_bytes(b"not audio")
    run, run_batch, submit = Runner.run, Runner.run_batch, Batcher.submit
    is_busy, queued, sizes = threading.Event(), threading.Semaphore(0), []

    def held_until_all_wait(*arguments):
        is_busy.set()
        assert all(queued.acquire(timeout=60) for _ in paths[1:])
        return run(*arguments)

    def counted(runner, task, files):
        sizes.append(len(files))
        return run_batch(runner, task, files)

    def post(path):
        assert path == paths[0] or is_busy.wait(60)
        return client.post("/predict", content=path.read_bytes(), params={"name": path.name})

    with monkeypatch.context() as patch:
        patch.setattr(Runner, "run", held_until_all_wait)
        patch.setattr(Runner, "run_batch", counted)
        patch.setattr(Batcher, "submit", lambda *own: (submit(*own), queued.release())[0])
        with client_for(model) as client, ThreadPoolExecutor(len(paths)) as pool:
            answers = list(pool.map(post, paths))
    assert max(sizes) == 5
    refused = answers.pop(3)
    assert (refused.status_code, refused.json()["detail"][:12]) == (422, "3.wav: empty")
    for answer, path in zip(answers, paths[:3] + paths[4:], strict=True):
        assert answer.json()["path"] == path.name
        assert answer.json()["scores"] == pytest.approx(model.predict(path).scores, abs=1e-5)
