title: 'ECL, Table 8: the length of a window'
paper_scenes: Gibson
columns: [train_box_ap, train_mask_ap, box_ap, mask_ap]
finetune: {task: detection}
rows:
- name: l = 4
  pretrain: {method: ecl, representation.window: 4}
  labelled: {}
  paper: {train_box_ap: 68.98, train_mask_ap: 60.47, box_ap: 22.78, mask_ap: 21.05}
- name: l = 6
  pretrain: {method: ecl, representation.window: 6}
  labelled: {}
  paper: {train_box_ap: 71.09, train_mask_ap: 61.71, box_ap: 24.38, mask_ap: 22.66}
- name: l = 8
  pretrain: {method: ecl}
  paper: {train_box_ap: 72.32, train_mask_ap: 62.11, box_ap: 25.89, mask_ap: 23.81}
- name: l = 10
  pretrain: {method: ecl, representation.window: 10}
  labelled: {}
  paper: {train_box_ap: 72.21, train_mask_ap: 62.83, box_ap: 25.19, mask_ap: 24.01}
- name: l = 12
  pretrain: {method: ecl, representation.window: 12}
  labelled: {}
  paper: {train_box_ap: 72.02, train_mask_ap: 62.28, box_ap: 24.80, mask_ap: 23.19}
