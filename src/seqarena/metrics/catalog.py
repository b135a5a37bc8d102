"""The metrics that `score --metric` offers: every one in these modules that says what it needs of a file."""

from seqarena.metrics import classification, correlation, language, regression
from seqarena.metrics.base import RowMetric

METRICS = {
    metric.name: metric
    for module in (regression, correlation, classification, language)
    for metric in vars(module).values()
    if isinstance(metric, RowMetric) and metric.needs
}
