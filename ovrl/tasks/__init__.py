"""Episodes, sensors, rewards and measures."""
