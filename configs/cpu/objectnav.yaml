# The demo's ObjectNav agent, trained for longer, on one CPU core. Use it with --preset demo.
steps: 1000000
agent: {shift: 0}
