"""The statistics applied to tracked searches, and the words and tables that present them."""
