stand_ins: {vit_base: vit_small}
