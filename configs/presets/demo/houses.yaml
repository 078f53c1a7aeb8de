train: 24
