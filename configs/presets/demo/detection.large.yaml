steps: 20
