title: 'Table 7b: the read-out of a pretrained ViT'
paper_scenes: Gibson
finetune: {task: imagenav}
rows:
- name: CLS
  pretrain: {method: mae, model: vit_base}
  finetune: {agent.readout: cls}
  paper: {success: 73.8, spl: 55.0}
- name: average pool
  pretrain: {method: mae, model: vit_base}
  finetune: {agent.readout: average}
  paper: {success: 76.9, spl: 59.3}
- name: compression
  pretrain: {method: mae, model: vit_base}
  paper: {success: 82.0, spl: 58.7}
