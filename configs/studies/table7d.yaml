title: 'Table 7d: augmentation'
paper_scenes: Gibson
finetune: {task: imagenav}
rows:
- name: none
  pretrain: {method: mae, model: vit_base}
  finetune: {agent.jitter: 0, agent.shift: 0}
  paper: {success: 57.8, spl: 43.2}
- name: jitter and shift
  pretrain: {method: mae, model: vit_base}
  paper: {success: 82.0, spl: 58.7}
