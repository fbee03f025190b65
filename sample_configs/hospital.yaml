# A made-up hospital's yearly tables. The facts are stated by hand; the noise is filled in by dpconf solve.
# The contribution bounds and the threshold follow Wilson et al. 2020, Differentially Private SQL with Bounded User
# Contribution (arXiv:1909.01917).
version: 1
name: Hospital admissions
privacy:
  unit: patient
  neighbors: add-remove
  epsilon: 1
  delta: 1.0e-7
dataset:
  size: 50000
  unit_column: patient
  max_rows_per_unit: 3  # admissions
  max_groups_per_unit: 2
  max_rows_per_group: 2
  columns:
    age: {lower: 0, upper: 100, granularity: 1}
    stay: {lower: 0, upper: 30, granularity: 1}  # days
    cost: {lower: 0, upper: 40000}
    region: {categories: [North, East, South, West]}
    ward: {categories: [Cardiology, Maternity, Oncology, Orthopaedics, Surgery, Other]}
    sex: {categories: [F, M]}
releases:
  - name: admissions by region
    kind: count
    group_by: [region]
    accuracy: {error: 40}
    mechanism: discrete-gaussian
    sigma: 20.6656
    solved: [mechanism, noise]
  - name: admissions by ward and sex
    kind: count
    group_by: [ward, sex]
    mechanism: discrete-gaussian
    sigma: 32.2943
    solved: [mechanism, noise]
  - name: admissions by diagnosis  # the codes that occur are themselves private
    kind: count
    group_by: [diagnosis]
    mechanism: discrete-gaussian
    sigma: 24.4412
    threshold: 142
    solved: [mechanism, noise, threshold]
  - name: mean stay by ward
    kind: mean
    column: stay
    center: 15
    group_by: [ward]
    mechanism: discrete-gaussian
    sigma: {sum: 685.065, count: 45.671}
    solved: [mechanism, noise]
  - name: total cost by region
    kind: sum
    column: cost
    group_by: [region]
    mechanism: gaussian
    sigma: 1291770
    solved: [mechanism, noise]
  - name: median age
    kind: quantile
    column: age
    scale: 13.224
    solved: [noise]
