"""The dimensions and names of the base encoder, for code with and without torch."""

RATE, BANDS, LOW_HZ, TOP_HZ, KNEE_HZ = 16000, 64, 125, 7500, 700
"""Its sample rate and mel bands, which are YAMNet's."""
FRAME_LENGTH, HOP_LENGTH = 512, 320
"""Of its spectrogram, in samples."""
STEP_FRAMES = 8
"""The total stride in time: one step of 160 ms."""
STEP = STEP_FRAMES * HOP_LENGTH
"""The distance between steps, in samples. Step `i` is centred on sample `i * STEP`."""
STEP_WIDTH = 3328
"""The number of activations in a step, at all depths but the first."""
RECEPTIVE_RADIUS_STEPS = 7
"""The receptive field of a step extends less than this far to either side."""
PAST_S, FUTURE_S = 4.0, 0.64
"""The gain follows the peak from so long before a frame until so long after it."""
LOUDNESS_EXPONENT = 0.35
"""In a mean over steps, each counts as its peak magnitude to this power."""
DEPTHS = ("depth2", "depth3", "depth4", "depth5")
"""The names in the starter's graph of the maps of `BuiltinNetwork`, but for the first."""
FEATURES, LEVELS = "features", "levels"
"""The names of a step encoder's outputs. The starter's graph has the second too."""
