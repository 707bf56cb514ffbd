"""The models' names, readable without torch."""

DEFAULT_MODEL = "compact"
SUMMARIES = {
    "compact": "Small, fast convolutional network, set up from the data",
}
