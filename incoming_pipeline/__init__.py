"""Load the files that partners drop in folders: whole, once, in order and exactly."""
