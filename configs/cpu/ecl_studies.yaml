# ECL's detection tables on one CPU core: `ovrl study ecl_table7 --preset demo --config` this file.
pretrain: {steps: 204800, labelled.frames: 16000, labelled.per_training_scene: 3, labelled.per_held_out_scene: 40}
finetune: {steps: 3000}
