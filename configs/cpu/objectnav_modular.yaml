# The demo's modular agent, trained for longer, on one CPU core. Use it with --preset demo.
task: objectnav_modular
steps: 300000
