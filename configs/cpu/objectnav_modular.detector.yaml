# The same with a detector's labels. Its steps cost twice as much, so it takes fewer and learns more from each.
task: objectnav_modular
steps: 100000
lr: 1.0e-3
batch: {minibatches: 4}
ppo: {epochs: 4}
