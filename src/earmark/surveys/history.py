"""A class's detection history, as occupancy models take it."""

import math
from dataclasses import dataclass
from datetime import date

import numpy as np

from earmark.surveys.logistic import Floats


@dataclass(frozen=True)
class DetectionHistory:
    """The events of one class, by site and occasion.

    Attributes:
        sites: Those that were recorded at a known time.
        occasions: The first date of each occasion on which any site was recorded.
        hours: `(sites, occasions)`: the effort, or NaN where nothing was recorded.
        events: `(sites, occasions)`: their number, or NaN where nothing was recorded.
    """

    sites: list[str]
    occasions: list[date]
    hours: Floats
    events: Floats

    @property
    def detected(self) -> Floats:
        """`(sites, occasions)`: 1 for detected, 0 for not detected, and NaN for not recorded."""
        return np.minimum(self.events, 1)

    def rows(self) -> list[list[str]]:
        """Return a header and a row for each site, in the wide format of R's `unmarked`.

        The columns are `site`, then `y.1`, `y.2` and so on, and likewise `hours` and `day`, the day
        of the year. All three are `NA` where nothing was recorded.
        """
        days = np.array([occasion.timetuple().tm_yday for occasion in self.occasions])
        values = np.hstack([self.detected, self.hours, days + 0 * self.hours]).tolist()
        numbers = range(1, len(days) + 1)
        header = [f"{name}.{number}" for name in ("y", "hours", "day") for number in numbers]
        return [
            ["site", *header],
            *(
                [site, *("NA" if math.isnan(value) else f"{value:g}" for value in row)]
                for site, row in zip(self.sites, values, strict=True)
            ),
        ]
