"""A simulated world on which searches are compared at equal cost. See docs/yardstick.md.

Everything here is frozen except `adapter.py`, which follows the product.
"""
