title: 'Table 8: augmentation with and without pretraining'
paper_scenes: Gibson
finetune: {task: imagenav}
rows:
- name: scratch, no augmentation
  finetune: {encoder: scratch, model: vit_small, agent.jitter: 0, agent.shift: 0}
  paper: {success: 50.0, spl: 31.6}
- name: scratch
  finetune: {encoder: scratch, model: vit_small}
  paper: {success: 67.4, spl: 37.1}
- name: MAE, no augmentation
  pretrain: {method: mae, model: vit_base}
  finetune: {agent.jitter: 0, agent.shift: 0}
  paper: {success: 57.8, spl: 43.2}
- name: MAE
  pretrain: {method: mae, model: vit_base}
  paper: {success: 82.0, spl: 58.7}
