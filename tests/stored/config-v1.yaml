# Format version 1, with every kind of release that add-remove neighbours allow. Never edit this file.
version: 1
name: Every kind
description: Sjukhus 医院
privacy: {unit: patient, neighbors: add-remove, epsilon: 9, delta: 1e-6}
dataset:
  size: 50_000
  max_rows_per_unit: 3
  max_groups_per_unit: 2
  max_rows_per_group: 2
  columns:
    age: {lower: 0, upper: 100, granularity: 1}
    cost: {lower: -50, upper: 9000}
    land: {categories: [NO, SE, 010]}
defaults: {weight: 2}
releases:
  - &own {name: own, kind: custom, sensitivity: 1, dimensions: 4, mechanism: laplace, scale: 400/9}
  - {<<: *own, name: norms, sensitivity: {l1: 3, l2: 2}, repeat: 2}
  - {name: patients, kind: count, group_by: [land], mechanism: discrete-laplace, scale: 12, solved: [mechanism, noise]}
  - {name: rare, kind: count, group_by: code, mechanism: discrete-gaussian, sigma: 30, threshold: 200}
  - {name: costs, kind: sum, column: cost, group_by: code, sigma: 4e5, keys: {scale: 20, threshold: 400}}
  - {name: age, kind: mean, column: age, center: 50, scale: {sum: 900, count: 30}, accuracy: {error: 5, confidence: 0.9}}
  - {name: spread, kind: variance, column: cost, sigma: {sum: 4e5, count: 50, squares: 4e9}}
  - {name: median, kind: quantile, column: age, quantile: 0.5, scale: 40}
  - {name: pick, kind: select, candidates: 12, sensitivity: 1, monotonic: true, mechanism: exponential, scale: 20}
  - {name: alarm, kind: above-threshold, sensitivity: 1, max_positives: 2, scale: {threshold: 20, query: 80}}
  - {name: ranges, kind: workload, queries: ranges, cells: 64, strategy: tree, branching: 4, sigma: 90}
  - {name: other tool, kind: declared, epsilon: 0.1, delta: 1e-8}
  - name: model
    kind: training
    sampling: poisson
    dataset_size: 60000
    batch_size: 128
    gradient_accumulation: 2
    epochs: 3
    max_rows_per_unit: 1
    clip_norm: 0.5
    noise_multiplier: 1.5
    noise_schedule: {factors: [1.2, 1]}
  - {name: phones, kind: federated, sampling: poisson, clients: 1e5, clients_per_round: 100, rounds: 50, noise_multiplier: 1}
  - name: regions
    kind: parallel
    partition_by: land
    releases:
      - {name: north, values: [NO], kind: count, scale: 30}
      - {name: south, values: [SE], kind: count, scale: 40}
  - {name: panel, kind: sampled, sample_rate: 0.1, releases: [{name: size, kind: count, scale: 6}]}
  - name: daily
    kind: sequential
    schedule: {every: day, periods: 30}
    defaults: {mechanism: gaussian, sigma: 120}
    releases: [{name: visits, kind: count}]
  - {name: levels, kind: hierarchy, split: equal, releases: [{name: top, kind: count, sigma: 60}]}
  - {name: live, kind: stream, decay: 0.9, every: week, releases: [{name: now, kind: count, mechanism: gaussian, sigma: 90}]}
