"""MLflow is the ledger: searches write to it, and `analyze` reads nothing else."""

import logging
import os

# Both are read as MLflow is imported, and without them it calls home.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_MODEL_CATALOG_URI", "")
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
# It would print a link to stdout for each run on a tracking server.
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
# It logs a traceback for each fault of the database that it raises, as on a full disk.
logging.getLogger("mlflow.store.db.utils").addFilter(lambda record: not record.exc_info)
