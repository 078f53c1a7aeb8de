steps: 40
