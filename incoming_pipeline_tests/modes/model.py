"""What each mode should make of its files, in plain Python.

A record is (operation, key, value). The value "bad" is a reject, and only `changes` reads the
operation.
"""

BAD = "bad"


def rejected_keys(mode, records):
    keys = {k for op, k, v in records if v == BAD and not (mode == "changes" and op == "D")}
    if mode == "changes":
        return keys | {k for op, k, _ in records if op not in "UD"}
    if mode == "replace_by":
        return keys
    return keys | {k for _, k, v in records for _, other, w in records if k == other and v != w}


def apply(mode, table, records):
    """The table after one more file. It gives each key a list of values."""
    rejected, table = rejected_keys(mode, records), dict(table)
    if mode == "snapshot":
        table = {k: table[k] for k in table if any(k == key for _, key, _ in records)}
    for key in {k for _, k, _ in records} - rejected:
        own = [(op, v) for op, k, v in records if k == key]
        table[key] = [v for _, v in (own if mode == "replace_by" else own[-1:])]
        if mode == "changes" and own[-1][0] == "D":
            del table[key]
    return table


def table_after(mode, files):
    table = {}
    for records in files:
        table = apply(mode, table, records)
    return table


def rows_of(table):
    return sorted(((k, v) for k, values in table.items() for v in values), key=str)


def keys_changed(before, after):
    updated = [k for k in after if k in before and before[k] != after[k]]
    return len(after.keys() - before.keys()), len(updated), len(before.keys() - after.keys())
