"""`check`: look at labelled data before training on it."""

from dataclasses import asdict, dataclass
from typing import Any

from earmark.datasets.audit import Finding, audit, describe, require_two_classes
from earmark.datasets.corpus import Corpus, build_corpus
from earmark.datasets.load import Data, load_data
from earmark.datasets.options import DataOptions
from earmark.datasets.provenance import Provenance
from earmark.datasets.splits import Splitter
from earmark.errors import EarmarkError
from earmark.report import text


@dataclass(frozen=True)
class Audit:
    """What `check` found. `str` gives the text that the command prints.

    Attributes:
        summary: Counts of clips, classes, groups and audio formats, and a few example clips.
        findings: What is wrong, the serious findings first.
        provenance: Which files and columns were read, and which were not.
    """

    summary: dict[str, Any]
    findings: list[Finding]
    provenance: Provenance

    @property
    def passed(self) -> bool:
        """Whether `train` would accept the data, and could read all of it."""
        return not any(finding.kind in ("unreadable", "untrainable") for finding in self.findings)

    def as_dict(self) -> dict[str, Any]:
        """Return all of it as plain JSON values."""
        findings = [asdict(finding) for finding in self.findings]
        return {**self.summary, **asdict(self.provenance), "findings": findings}

    def __str__(self) -> str:
        return text.audit_text(self.summary, self.findings, list(self.provenance.lines()))


def check(data: Data, *, options: DataOptions | None = None) -> Audit:
    """Read labelled data as `train` does, and report what is in it and what is wrong with it.

    Args:
        data: Folders or label files, which are joined.
        options: How to read them.

    Returns:
        The audit. If `train` would refuse the clips, a finding of kind `untrainable` says why.

    Raises:
        EarmarkError: The labels are missing, faulty or ambiguous, or no audio can be read.
        UsageError: An option does not fit the data.
    """
    loaded = load_data(data, options or DataOptions())
    corpus = build_corpus(loaded)
    findings = [*audit(corpus), *_refusals(corpus)]
    if left_out := tuple(loaded.provenance.unlabelled_recordings):
        findings.append(Finding("unlabelled", False, "Without a label, so left out", left_out))
    if doubts := tuple(loaded.provenance.doubts):
        findings.append(Finding("doubtful_layout", True, "The layout may be misread", doubts))
    findings.sort(key=lambda finding: not finding.serious)
    return Audit(describe(corpus), findings, loaded.provenance)


def _refusals(corpus: Corpus) -> list[Finding]:
    try:
        require_two_classes(corpus)
        Splitter(corpus.dataset, corpus.groups, "auto", None, seed=0).check_given_parts()
    except EarmarkError as error:
        return [Finding("untrainable", True, "Error: `train` refuses this data", (str(error),))]
    return []
