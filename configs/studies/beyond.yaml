title: 'Beyond the paper: early fusion and the warm start'
paper_scenes: Gibson
finetune: {task: imagenav}
rows:
- name: the paper's agent
  finetune: {encoder: scratch, model: vit_small}
- name: early fusion
  finetune: {encoder: scratch, model: vit_small, agent.early_fusion: true}
- name: warm start
  finetune: {encoder: scratch, model: vit_small, warm_start: 0.5}
