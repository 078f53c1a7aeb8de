steps: 800
