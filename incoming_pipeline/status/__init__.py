"""What state a feed is in and why, from its folders alone."""
