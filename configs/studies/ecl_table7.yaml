title: 'ECL, Table 7: the explorer that gathers the labelled frames'
paper_scenes: Gibson
columns: [train_box_ap, train_mask_ap, box_ap, mask_ap]
finetune: {task: detection}
rows:
- name: random walk
  pretrain: {method: ecl}
  labelled: {explorer: random}
- name: CRL
  pretrain: {method: ecl}
  labelled: {explorer: crl}
  paper: {train_box_ap: 68.78, train_mask_ap: 57.16, box_ap: 21.93, mask_ap: 19.44}
- name: RND
  pretrain: {method: ecl}
  labelled: {explorer: rnd}
  paper: {train_box_ap: 71.44, train_mask_ap: 60.85, box_ap: 25.44, mask_ap: 22.57}
- name: E2-CL
  pretrain: {method: ecl}
  paper: {train_box_ap: 72.32, train_mask_ap: 62.11, box_ap: 25.89, mask_ap: 23.81}
