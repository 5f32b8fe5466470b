"""The files in a folder, zip or .npz, and the rows in a table."""
