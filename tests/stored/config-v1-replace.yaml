# Format version 1, with the kinds that config-v1.yaml lacks. Never edit this file.
version: 1
privacy: {unit: person, neighbors: replace, epsilon: 4, delta: 1e-7}
dataset: {max_rows_per_unit: 1}
releases:
  - {name: poll, kind: survey, options: 3, mechanism: randomized-response, scale: 2}
  - name: search
    kind: best-of
    mean_tries: 10
    distribution: poisson
    releases:
      - {name: try, kind: training, sampling: shuffle, dataset_size: 1000, batch_size: 50, epochs: 2, noise_multiplier: 20}
