"""From a detector's events to a survey: decisions, validation, counts and detection histories."""
