"""The earlier name of `stages.forecast`."""

from stages.forecast import forecast_held_out as foresee

__all__ = ["foresee"]
