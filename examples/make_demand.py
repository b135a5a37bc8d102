"""Writes demand.csv: generated hourly demand for power, which follows the day, the weekend and earlier cold."""

import csv
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

HOURS, LAG = 24 * 7 * 26, 6

generator = np.random.default_rng(0)
hours = np.arange(HOURS + LAG)
weather = np.convolve(generator.normal(size=len(hours) + 47), np.ones(48) / 2, "valid")
temperature = 10 - 4 * np.cos(2 * np.pi * hours / 24) + weather
weekend = hours // 24 % 7 >= 5
demand = 500 + 80 * np.sin(2 * np.pi * hours / 24) - 60 * weekend - 12 * np.roll(temperature, LAG)
demand += generator.normal(0, 5, len(hours))

with Path("demand.csv").open("w", newline="") as file:
    writer = csv.writer(file)
    writer.writerow(["timestamp", "temperature", "demand"])
    for hour in range(LAG, len(hours)):
        writer.writerow(
            [datetime(2024, 1, 1) + timedelta(hours=hour), f"{temperature[hour]:.1f}", f"{demand[hour]:.1f}"]
        )
