steps: 1100
