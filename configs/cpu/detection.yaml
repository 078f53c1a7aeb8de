# The demo's detector, trained for longer, on one CPU core. Use it with --preset demo.
task: detection
steps: 14000
