"""with_duckdb.py SQL FOLDER DATABASE: run SQL whose files are in FOLDER."""

import os
import sys

import duckdb

sql, folder, database = sys.argv[1:]
os.chdir(folder)
with duckdb.connect(database) as connection:
    connection.execute(sql)
