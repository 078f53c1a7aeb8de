# The demo's ECL run, ten times as long, on one CPU core. Use it with --preset demo.
steps: 1024000
episode_steps: 512
survey_episodes: 200
labelled: {frames: 50000, per_training_scene: 5, per_held_out_scene: 50}
