"""The metrics that `score --metric` offers: every one in these modules that says what it needs of a file."""

from seqarena.metrics import classification, correlation, forecasting, language, ranking, regression
from seqarena.metrics.base import RowMetric

METRICS = {
    metric.name: metric
    for module in (regression, forecasting, correlation, classification, ranking, language)
    for metric in vars(module).values()
    if isinstance(metric, RowMetric) and metric.needs
}
