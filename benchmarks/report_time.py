"""The report's share of a default `train`, with an empty cache, and its size.

Usage: python benchmarks/report_time.py DATA
"""

import os
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

from common import seconds

from earmark.workflows import train


def main(data):
    spent = []

    def timed(*arguments, report=train.render_report):
        started = time.perf_counter()
        page = report(*arguments)
        spent.append(time.perf_counter() - started)
        return page

    with tempfile.TemporaryDirectory() as out, patch.object(train, "render_report", timed):
        os.environ["EARMARK_CACHE"] = str(Path(out, "cache"))
        total_s = seconds(lambda: train.train(data, out, model="compact"))
        size = Path(out, "report.html").stat().st_size
    print(f"{sum(spent):.2f} s of {total_s:.0f} s: {sum(spent) / total_s:.1%}; {size / 1e6:.1f} MB")


if __name__ == "__main__":
    main(*sys.argv[1:])
