"""Prometheus metrics of the work queue and of reconciles."""

from prometheus_client import Counter, Gauge, Histogram

RECONCILE_SECONDS = Histogram("streamjob_reconcile_seconds", "The duration of one reconcile.")
RECONCILE_ERRORS = Counter("streamjob_reconcile_errors", "Reconciles that raised an error.")
QUEUE_LENGTH = Gauge("streamjob_queue_length", "Objects that are queued for a reconcile.")
