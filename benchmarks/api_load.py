"""`/predict` under 16 clients, beside the Python API on the same clips. Linux only.

Usage: python benchmarks/api_load.py FOLDER [SECONDS [MODEL]]
"""

import http.client
import itertools
import re
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import seconds, served

import earmark

CLIENTS = 16


def resident_mb(process):
    return (
        int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])
        // 1024
    )


def main(folder, duration_s=60, name="starter"):
    files = sorted(Path(folder).rglob("*.wav"))[:400]
    model, duration_s = earmark.load(name), float(duration_s)
    python_rate = len(files) / seconds(lambda: list(model.predict_files(files)), 3)
    bodies = itertools.cycle([path.read_bytes() for path in files])
    with served(name) as (server, port):
        end = time.monotonic() + duration_s

        def client():
            connection, statuses = http.client.HTTPConnection("127.0.0.1", port), Counter()
            while time.monotonic() < end:
                connection.request("POST", "/predict", next(bodies))
                with connection.getresponse() as response:
                    response.read()
                statuses[response.status] += 1
            return statuses

        with ThreadPoolExecutor(CLIENTS) as pool:
            running = [pool.submit(client) for _ in range(CLIENTS)]
            memory = [time.sleep(duration_s / 6) or resident_mb(server) for _ in range(6)]
        statuses = sum((one.result() for one in running), Counter())
    rate = statuses[200] / duration_s
    print(
        f"HTTP {rate:.0f} clips a second; Python {python_rate:.0f}; ratio {rate / python_rate:.2f}"
    )
    print(f"Statuses {dict(statuses)}; server memory in MB {memory}")


if __name__ == "__main__":
    main(*sys.argv[1:])
