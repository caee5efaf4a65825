"""What `ctx` can do, a file for each family. `declaration.py` says how to add to it.

The sandbox imports these modules too, so each imports heavy libraries only inside its functions.
"""
