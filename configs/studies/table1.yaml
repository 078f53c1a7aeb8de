title: 'Table 1: a strong ImageNav baseline'
paper_scenes: Gibson
finetune: {task: imagenav}
rows:
- name: ZER, average-pooled input
  finetune: {encoder: scratch, model: resnet50_half, reward.kind: zer, agent.average_pool: true}
  paper: {success: 27.7, spl: 18.8}
- name: ZER
  finetune: {encoder: scratch, model: resnet50_half, reward.kind: zer}
  paper: {success: 60.6, spl: 27.9}
- name: Eq. 3
  finetune: {encoder: scratch, model: resnet50_half}
  paper: {success: 59.9, spl: 33.5}
