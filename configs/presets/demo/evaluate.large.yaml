# Any backbone but a tiny one.
limit: 12
videos: 2
