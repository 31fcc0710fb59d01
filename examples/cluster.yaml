# For `headrace mlcc sim`: 288 GPUs. Each job fills a leaf and a half, so two share the leaf between.
cluster:
  leaves: 36
  gpus_per_leaf: 8
  link_gbps: 100
  oversubscription: 8
placement: packed
jobs:
  steady: {count: 20, gpus: 12, gradient: 920MB, compute_ms: 165}
  straggling: {count: 4, gpus: 12, gradient: 920MB, compute_ms: 165, straggle_chance: 0.05}
