title: 'Table 7c: the encoder''s learning rate'
paper_scenes: Gibson
finetune: {task: imagenav}
rows:
- name: '2.5e-4'
  pretrain: {method: mae, model: vit_base}
  finetune: {optimiser.encoder_lr: 0.00025}
  paper: {success: 51.0, spl: 37.8}
- name: tuned (the preset's)
  pretrain: {method: mae, model: vit_base}
  paper: {success: 82.0, spl: 58.7}
- name: frozen
  pretrain: {method: mae, model: vit_base}
  finetune: {optimiser.encoder_lr: 0}
  paper: {success: 61.8, spl: 43.2}
