"""`ovrl doctor` and `ovrl inspect`."""
