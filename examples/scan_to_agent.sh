#!/usr/bin/env bash
# From a phone scan to an ImageNav agent for that room. PRESET=demo makes it a run of minutes on a laptop.
# Usage: [PRESET=custom] [FRAMES=...] [PRETRAIN_STEPS=...] [FINETUNE_STEPS=...] examples/scan_to_agent.sh SCAN OUT
set -euo pipefail
scan=$1 out=$2

ovrl collect --preset "${PRESET:-custom}" --scenes "$scan" --out "$out/frames" ${FRAMES:+--frames "$FRAMES"}
ovrl pretrain --data "$out/frames" --out "$out/encoder" ${PRETRAIN_STEPS:+--steps "$PRETRAIN_STEPS"}
ovrl episodes --preset "${PRESET:-custom}" --scenes "$scan" --out "$out/episodes"
ovrl finetune --task imagenav --encoder "$out/encoder" --episodes "$out/episodes" --warm_start 0.5 \
    --out "$out/policy" ${FINETUNE_STEPS:+--steps "$FINETUNE_STEPS"}
ovrl evaluate --run "$out/policy" --out "$out/scores"
