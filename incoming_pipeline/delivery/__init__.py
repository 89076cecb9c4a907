"""A delivery's way from Input to Archive. Read `states` first, and then `driver`."""
