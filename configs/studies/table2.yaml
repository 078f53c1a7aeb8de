title: 'Table 2: ViTs need a compression layer'
paper_scenes: Gibson
finetune: {task: imagenav}
rows:
- name: ResNet-50
  finetune: {encoder: scratch, model: resnet50_half}
  paper: {success: 59.9, spl: 33.5}
- name: ViT-S, CLS
  finetune: {encoder: scratch, model: vit_small, agent.readout: cls}
  paper: {success: 36.1, spl: 23.7}
- name: ViT-S, average pool
  finetune: {encoder: scratch, model: vit_small, agent.readout: average}
  paper: {success: 35.0, spl: 21.1}
- name: ViT-S, compression
  finetune: {encoder: scratch, model: vit_small}
  paper: {success: 67.4, spl: 37.1}
