"""A feed's folders: arrivals, order, the lock, the block flag, moves and archives."""
