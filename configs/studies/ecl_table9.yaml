title: 'ECL, Table 9: the share of the labelled frames'
paper_scenes: Gibson
columns: [train_box_ap, train_mask_ap, box_ap, mask_ap]
finetune: {task: detection}
rows:
- name: 20%
  pretrain: {method: ecl}
  finetune: {share: 0.2}
  paper: {train_box_ap: 43.49, train_mask_ap: 36.81, box_ap: 16.71, mask_ap: 13.92}
- name: 40%
  pretrain: {method: ecl}
  finetune: {share: 0.4}
  paper: {train_box_ap: 58.07, train_mask_ap: 49.08, box_ap: 14.27, mask_ap: 11.94}
- name: 60%
  pretrain: {method: ecl}
  finetune: {share: 0.6}
  paper: {train_box_ap: 66.12, train_mask_ap: 57.26, box_ap: 19.71, mask_ap: 16.09}
- name: 80%
  pretrain: {method: ecl}
  finetune: {share: 0.8}
  paper: {train_box_ap: 69.63, train_mask_ap: 58.71, box_ap: 24.93, mask_ap: 22.16}
- name: 100%
  pretrain: {method: ecl}
  paper: {train_box_ap: 72.32, train_mask_ap: 62.11, box_ap: 25.89, mask_ap: 23.81}
