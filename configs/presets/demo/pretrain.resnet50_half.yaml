steps: 200
base_learning_rate: 4.0e-3
held_out_frames: 64
