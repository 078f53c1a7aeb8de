limit: 120
