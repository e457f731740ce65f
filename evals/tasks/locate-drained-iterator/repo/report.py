"""Prints the mean temperature of each site."""

import logging
import sys

from sensors.pipeline import clean
from sensors.stats import site_means

RAW = [
    "# site,celsius",
    "roof,11.5",
    "cellar,8.0",
    "roof,-999",
    "roof,12.5",
    "yard,10.0",
    "roof,12.0",
    "yard,11.0",
]

if __name__ == "__main__":
    level = logging.DEBUG if "--verbose" in sys.argv else logging.WARNING
    logging.basicConfig(level=level, format="%(levelname)s %(message)s")
    for site, mean in site_means(clean(RAW), ["cellar", "roof", "yard"]).items():
        print(f"{site}: {mean:.1f}")
