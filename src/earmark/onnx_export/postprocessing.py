"""A model file that gives the answer of `predict` itself, for use from other languages.

The graphs below are, in ONNX's text syntax, what `Chunker`, `ScoreReadout`, `clip_logits` and
`PredictionTask` do in NumPy.
"""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import numpy_helper

from earmark.inference.model_info import AUDIO, LOGITS, WINDOW_LOGITS
from earmark.inference.pooling import CONFIDENCE_POWER, MIN_WEIGHT_ROOT
from earmark.inference.readouts import ABSENT_LOGIT
from earmark.inference.session import ModelSession
from earmark.onnx_export.graphs import at_opset, opset_of, prefix_names, sort_nodes

OUTPUTS = ("label", "confidence", "probabilities", "accepted")
_OPSET = 17
_MODEL, _DECISION = "model/", "decision/"

# `padded` ends in silence if it is shorter than a window. `held` ends in its last value instead,
# which adds nothing to the range of its samples.
_PADDING = """
    length = Shape <start = 2> (audio)
    padded_length = Max(length, window)
    missing = Sub(padded_length, length)
    pads = Mul(missing, at_end)
    padded = Pad(audio, pads)
    held = Pad <mode = "edge"> (audio, pads)
    last_start = Sub(padded_length, window)
"""
_SLIDING_WINDOWS = """
    model_input = Identity(padded)
    rows = Identity(held)
    later_windows = Div(last_start, hop)
    windows = Add(later_windows, one)
    all_logits = Slice(model_logits, zero, windows, one)
"""
# A row for each window. The last window ends where the audio does.
_SEPARATE_WINDOWS = """
    beyond = Add(last_start, hop)
    range_from = Squeeze(zero)
    range_to = Squeeze(beyond)
    range_step = Squeeze(hop)
    regular = Range(range_from, range_to, range_step)
    starts = Min(regular, last_start)
    start_column = Unsqueeze(starts, one)
    range_window = Squeeze(window)
    range_one = Squeeze(one)
    offsets = Range(range_from, range_window, range_one)
    positions = Add(start_column, offsets)
    framed = Gather <axis = 2> (padded, positions)
    by_window = Transpose <perm = [0, 2, 1, 3]> (framed)
    model_input = Reshape(by_window, row_shape)
    held_framed = Gather <axis = 2> (held, positions)
    held_by_window = Transpose <perm = [0, 2, 1, 3]> (held_framed)
    rows = Reshape(held_by_window, row_shape)
    windows = Identity(one)
    all_logits = Identity(model_logits)
"""
_AUDIBLE = """
    reach = Add(windows, span)
    reach_samples = Mul(reach, hop)
    row_length = Shape <start = 2> (rows)
    spare = Sub(reach_samples, row_length)
    row_pads = Mul(spare, at_end)
    whole_hops = Pad <mode = "edge"> (rows, row_pads)
    hops = Reshape(whole_hops, hop_shape)
    highs = ReduceMax <axes = [3], keepdims = 0> (hops)
    lows = ReduceMin <axes = [3], keepdims = 0> (hops)
    ranges = Sub(highs, lows)
    widest = ReduceMax <axes = [1]> (ranges)
    nearby = MaxPool <kernel_shape = [{span}]> (widest)
    own_ranges = Slice(nearby, zero, windows, two)
    batch = Shape <end = 1> (audio)
    audible_shape = Concat <axis = 0> (batch, minus_one, one)
    window_ranges = Reshape(own_ranges, audible_shape)
    audible = GreaterOrEqual(window_ranges, silence_range)
    clip_range = ReduceMax <axes = [1], keepdims = 0> (window_ranges)
    any_audible = GreaterOrEqual(clip_range, silence_range)
    kept_logits = Gather <axis = -1> (all_logits, columns)
    logit_shape = Concat <axis = 0> (batch, minus_one, classes)
    logits = Reshape(kept_logits, logit_shape)
"""
# Thresholds are compared as logits, since a float32 sigmoid reaches 1 too soon.
_MULTI_LABEL = """
    heard = Where(audible, logits, absent)
    highest = ReduceMax <axes = [1], keepdims = 0> (heard)
    pooled = Max(highest, absent)
    scaled = Div(pooled, temperature)
    probabilities = Sigmoid(scaled)
    passes = GreaterOrEqual(scaled, logit_thresholds)
"""
_SINGLE_LABEL = """
    plain = Softmax <axis = 2> (logits)
    surest = ReduceMax <axes = [2]> (plain)
    over_chance = Sub(surest, chance)
    powers = Pow(over_chance, confidence_power)
    weights = Where(audible, powers, nought)
    weighted = Mul(weights, logits)
    sums = ReduceSum <keepdims = 0> (weighted, one)
    total = ReduceSum <keepdims = 0> (weights, one)
    divisor = Where(any_audible, total, unit)
    pooled = Div(sums, divisor)
    top = ReduceMax <axes = [1]> (pooled)
    mean = ReduceMean <axes = [1]> (pooled)
    margin = Sub(top, mean)
    safe_margin = Max(margin, least_margin)
    factor = Pow(safe_margin, margin_power)
    tempered = Div(pooled, temperature)
    scaled = Mul(tempered, factor)
    probabilities = Softmax <axis = 1> (scaled)
    reaches = GreaterOrEqual(probabilities, thresholds)
    winner = ArgMax <axis = 1> (scaled)
    is_winner = Equal(winner, numbers)
    passes = And(reaches, is_winner)
"""
_ANSWER = """
    accepted = And(passes, any_audible)
    accepted_logits = Where(accepted, scaled, lowest)
    best_accepted = ArgMax <axis = 1> (accepted_logits)
    is_known = GatherElements <axis = 1> (accepted, best_accepted)
    best = ArgMax <axis = 1> (scaled)
    chosen = Where(is_known, best_accepted, best)
    chosen_probability = GatherElements <axis = 1> (probabilities, chosen)
    confidence = Squeeze(chosen_probability, one)
    label_column = Where(is_known, chosen, minus_one)
    label = Squeeze(label_column, one)
"""


def with_postprocessing(content: bytes, session: ModelSession) -> bytes:
    """Add the `OUTPUTS` to a model file, and let it take audio of any length.

    Its own outputs and metadata stay, so it is still an ordinary model.

    Args:
        content: The file.
        session: That model, with the classes that the decisions are to be among.
    """
    model, is_sliding = onnx.load_from_string(content), bool(session.window_spec.context)
    graph, own_outputs = model.graph, tuple(output.name for output in model.graph.output)
    decisions = at_opset(_decisions(session), opset_of(model)).graph
    prefix_names(graph, _MODEL, kept=own_outputs)
    prefix_names(decisions, _DECISION, kept=(AUDIO, *OUTPUTS))
    links = {
        f"{_DECISION}model_input": _MODEL + AUDIO,
        WINDOW_LOGITS if is_sliding else LOGITS: f"{_DECISION}model_logits",
    }
    graph.node.extend(onnx.helper.make_node("Identity", [a], [b]) for a, b in links.items())
    graph.node.extend(decisions.node)
    graph.initializer.extend(decisions.initializer)
    graph.input[0].CopyFrom(decisions.input[0])
    graph.output.extend(decisions.output[: len(OUTPUTS)])
    del graph.value_info[:]
    for output in [] if is_sliding else graph.output[: len(own_outputs)]:
        output.type.tensor_type.shape.dim[0].dim_param = "windows"
    sort_nodes(graph)
    return bytes(model.SerializeToString())


def _decisions(session: ModelSession) -> onnx.ModelProto:
    info, spec, classes = session.info, session.window_spec, len(session.info.labels)
    body = "".join(
        [
            _PADDING,
            _SLIDING_WINDOWS if spec.context else _SEPARATE_WINDOWS,
            _AUDIBLE.format(span=spec.audible_hops),
            _MULTI_LABEL if info.multi_label else _SINGLE_LABEL,
            _ANSWER,
        ]
    )
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": {_OPSET}]>
        decisions (
            float[batch, {info.channels}, samples] audio,
            float[{"?, ?, ?" if spec.context else "?, ?"}] model_logits
        ) => (
            int64[batch] label,
            float[batch] confidence,
            float[batch, {classes}] probabilities,
            bool[batch, {classes}] accepted,
            float[?, ?, ?] model_input
        ) {{ {body} }}
    """)
    used = {name for node in model.graph.node for name in node.input}
    model.graph.initializer.extend(
        numpy_helper.from_array(value, name)
        for name, value in _constants(session).items()
        if name in used
    )
    return model


def _constants(session: ModelSession) -> dict[str, np.ndarray]:
    info, spec, classes = session.info, session.window_spec, len(session.info.labels)
    thresholds = info.calibration.clip_thresholds(info.multi_label)
    with np.errstate(divide="ignore"):
        logit_thresholds = np.log(thresholds) - np.log1p(-thresholds.clip(max=1))
    integers: dict[str, int | Sequence[int]] = {
        "minus_one": -1,
        "zero": 0,
        "one": 1,
        "two": 2,
        "window": spec.window,
        "hop": spec.hop,
        "span": spec.audible_hops,
        "classes": classes,
        "numbers": range(classes),
        "columns": session.columns or range(classes),
        "at_end": (0, 0, 0, 0, 0, 1),
        "row_shape": (-1, spec.channels, spec.window),
        "hop_shape": (0, 0, -1, spec.hop),
    }
    floats = {
        "nought": 0,
        "unit": 1,
        "lowest": -np.inf,
        "absent": ABSENT_LOGIT,
        "silence_range": 2 * info.silence_peak,
        "chance": 1 / classes - MIN_WEIGHT_ROOT,
        "confidence_power": CONFIDENCE_POWER,
        "temperature": info.calibration.temperature,
        "least_margin": info.calibration.MIN_MARGIN,
        "margin_power": info.calibration.exponent - 1,
        "thresholds": thresholds,
        "logit_thresholds": logit_thresholds,
    }
    return {name: np.array(value, np.int64, ndmin=1) for name, value in integers.items()} | {
        name: np.array(value, np.float32) for name, value in floats.items()
    }
