"""Runs jobs on local processes or on Dask, behind one interface."""
