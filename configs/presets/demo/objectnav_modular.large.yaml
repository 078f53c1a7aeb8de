steps: 2000
