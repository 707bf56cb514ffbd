"""A round for a head on a pretrained backbone."""

import tempfile
import threading
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch

from earmark.audio.decode import Samples
from earmark.backbones import examples
from earmark.backbones.encoder import Encoder, open_encoder
from earmark.backbones.head import Head, fit_head
from earmark.backbones.joined import Joined
from earmark.backbones.pooled import Pooled
from earmark.backbones.spec import BackboneSpec, Tuning
from earmark.backbones.tuning import Tuner
from earmark.data.splits import Round
from earmark.files import cache_folder
from earmark.inference.chunks import Slide
from earmark.messages import count, log
from earmark.training import cache
from earmark.training.hardware import choose_hardware
from earmark.training.loop import run_steps
from earmark.workflows.candidate import Candidate, Learned

Result = TypeVar("Result")


@dataclass(kw_only=True)
class OnBackbone(Candidate):
    spec: BackboneSpec
    _encoders: dict[float, Encoder] = field(default_factory=dict, init=False)
    """The last one opened, by the window that was asked of it."""

    def settings(self, round_: Round) -> dict[str, Any]:
        encoder, (transfer, tuning) = self._encoder(round_), self.spec.settings(self.changes)
        return {
            "name": self.spec.name,
            "backbone": {
                "source": str(self.spec.source),
                "digest": encoder.digest,
                "sample_rate": encoder.sample_rate,
                "window": encoder.window,
            },
            "transfer": asdict(transfer),
            "tuning": tuning and asdict(tuning),
        }

    def try_out(self, round_: Round) -> None:
        encoder = self._encoder(round_)
        size = encoder.embed(examples.plain_noises(encoder.window)).shape[1]
        rate, window_s = encoder.sample_rate, encoder.window / encoder.sample_rate
        log.info(f"{encoder.name}: {rate} Hz, a {window_s:g} s window, {count(size, 'feature')}.")

    def learn(self, round_: Round, description: str, store: Path) -> Learned:
        encoder, (_, tuning) = self._encoder(round_), self.spec.settings(self.changes)
        head, swing_db = self._head(encoder, round_, description)
        weights, losses = {}, list[float]()
        if tuning is not None:
            pooled, losses = self._tuned(encoder, head, tuning, round_, description, store)
            encoder = Encoder(encoder.name, pooled, encoder.sample_rate, encoder.window)
            head, weights = self._head(encoder, round_, description)[0], pooled.state_dict()
        log.info(f"{description}: fitted on {count(len(round_.fit), 'clip')}.")
        rate, slide = encoder.sample_rate, Slide.by_halves(encoder.window, channels=1)
        info = self._info(encoder.name, round_, rate, slide, rate / 2, swing_db)
        joined = Joined(encoder, head, info)
        weights |= head.state_dict(prefix="head.")
        return Learned(weights, lambda: joined.one_file(self._probe(round_, info)), joined, losses)

    def _encoder(self, round_: Round) -> Encoder:
        demands = self._demands(round_)
        if (window_s := demands.sounds.window_s) not in self._encoders:
            transfer, _ = self.spec.settings(self.changes)
            self._encoders = {window_s: open_encoder(self.spec, transfer, window_s)}
        encoder = self._encoders[window_s]
        self._check_band(encoder.name, encoder.sample_rate / 2, demands, "Leave out --backbone")
        return encoder

    def _visit(
        self, encoder: Encoder, round_: Round, visitor: Callable[[int, Samples], Result], title: str
    ) -> list[Result]:
        clips, facts = (
            [own[i] for i in round_.fit] for own in (self.corpus.clips, self.corpus.facts)
        )
        return examples.visit_windows(encoder, clips, facts, visitor, title)

    def _head(self, encoder: Encoder, round_: Round, description: str) -> tuple[Head, float]:
        """Also gives how far a typical clip's peak lies over its median level."""
        targets, (transfer, _) = self.corpus.targets[round_.fit], self.spec.settings(self.changes)
        copies = range(1 + examples.copies_for(targets, transfer.fill_to))

        def embedded(_: int, windows: Samples) -> tuple[Samples, float]:
            rows = np.concatenate([encoder.embed(windows, copy) for copy in copies])
            return rows, examples.swing_db(windows, encoder.sample_rate)

        noises = encoder.embed(examples.plain_noises(encoder.window))
        by_clip, swings_db = zip(*self._visit(encoder, round_, embedded, description), strict=True)
        cache.make_room(cache_folder(), 0)
        rows = np.array([len(own) for own in by_clip])
        parts = (
            encoder.model.parts() if isinstance(encoder.model, Pooled) else [(noises.shape[1], 1.0)]
        )
        head = fit_head(
            torch.from_numpy(np.concatenate(by_clip)),
            torch.from_numpy(targets.repeat(rows, 0)),
            torch.from_numpy(examples.row_weights(targets, rows)),
            parts,
            torch.from_numpy(noises),
            transfer.ridge,
            self.corpus.multi_label,
        )
        return head, float(np.median(swings_db))

    def _tuned(
        self, encoder: Encoder, head: Head, tuning: Tuning, round_: Round, title: str, store: Path
    ) -> tuple[Pooled, list[float]]:
        assert isinstance(encoder.model, Pooled)
        targets, lock = self.corpus.targets[round_.fit], threading.Lock()
        # The audio may be larger than memory.
        with tempfile.TemporaryFile(dir=cache_folder()) as file:

            def stored(_: int, windows: Samples) -> range:
                with lock:
                    first = file.tell() // windows[0].nbytes
                    file.write(windows.data)
                return range(first, first + len(windows))

            places = self._visit(encoder, round_, stored, "Reading audio")
            file.flush()
            audio = np.memmap(file, np.float32, "r").reshape(-1, encoder.window)
            rows = np.array([len(own) for own in places])
            tuner = Tuner(
                encoder.name,
                encoder.model,
                head,
                (
                    [audio[place] for own in places for place in own],
                    targets.repeat(rows, 0),
                    examples.row_weights(targets, rows),
                ),
                self.corpus.multi_label,
                tuning,
                self.seed,
                choose_hardware(self.device, "auto"),
            )
            losses, _ = run_steps(tuner, f"{title}, fine-tuning", None, self._steps(round_, store))
        return tuner.pooled.cpu().requires_grad_(False), losses
