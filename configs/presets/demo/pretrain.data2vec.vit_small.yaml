steps: 150
