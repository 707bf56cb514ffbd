"""`check`: look at labelled data before training on it."""

from dataclasses import asdict, dataclass
from typing import Any

from earmark.datasets.audit import Finding, audit, describe
from earmark.datasets.corpus import read_corpus
from earmark.datasets.load import Data
from earmark.datasets.options import DataOptions
from earmark.report import text


@dataclass(frozen=True)
class Audit:
    summary: dict[str, Any]
    findings: list[Finding]

    def as_dict(self) -> dict[str, Any]:
        return {**self.summary, "findings": [asdict(finding) for finding in self.findings]}

    def __str__(self) -> str:
        return text.audit_text(self.summary, self.findings)


def check(data: Data, *, options: DataOptions | None = None) -> Audit:
    """What is in `data`, and what is wrong with it."""
    corpus = read_corpus(data, options)
    return Audit(describe(corpus), audit(corpus))
