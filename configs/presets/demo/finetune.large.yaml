# Any backbone but a tiny one: only enough to see it run on a CPU.
agent: {image_size: 64, camera_height: 64}
batch: {environments: 4, rollout: 32}
optimiser: {lr: 5.0e-4, encoder_lr: 1.0e-5, scratch_lr: 1.0e-4}
steps: 3072
