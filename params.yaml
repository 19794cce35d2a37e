# The pipelines' parameters. `quick` is for dvc.yaml (make), and explains the keys that it shares with
# `full`, for full/dvc.yaml (make full). "Cells" are training rows times features, which decide the cost
# of a search. The rules that cut effort go by size alone, and never name a dataset.

# Where jobs run. It changes no result, so no stage depends on it.
compute:
  n_jobs: -1  # processes on this machine; -1 is one a core
  dask_scheduler: null  # a scheduler's address, to run them on its cluster

# Your own datasets and rival methods, for both profiles (docs/study/extending.md). For example:
#   datasets:
#     ward: {task: classification, file: data/own/ward.csv, target: readmitted}
#   rivals:
#     forest: {task: classification, class: sklearn.ensemble.RandomForestClassifier}
own:
  datasets: {}  # their results go to private/, which git ignores
  shared_datasets: {}  # their results join the study's, which git tracks for the full profile
  rivals: {}

# Sections 3.3.1, 4.3.1 and 5.3.1 of the thesis. Shares are of the whole dataset.
protocol:
  seed: 0
  classification: {test: 0.25, validation: 0.25, min_leaf: 0.1}
  survival: {test: 0.25, validation: 0.25, min_leaf: 0.1}
  regression: {test: 0.25, validation: 0.25, min_leaf: 0.1}
  policy:
    test: 0.5
    validation: 0.15
    min_leaf: 0.03
    rewards: doubly_robust
    large: {from_rows: 50000, min_leaf: 0.01, rewards: direct}

quick:
  # For each task, a list of datasets or `all`. Add `skip_unavailable: true` to go on without one that
  # cannot be downloaded.
  data:
    packaged: true  # read only the copies that ship in Python packages
    classification:
      - balance_scale
      - breast_cancer_diagnostic
      - car_evaluation
      - contraceptive_method_choice
      - dermatology
      - ecoli
      - haberman_survival
      - heart_disease_cleveland
      - iris
      - mammographic_masses
      - thyroid_disease_new
      - wine
      - yeast
      - zoo
    policy: [auto_mpg, concrete]
    survival: all
    regression: [auto_mpg, concrete, diabetes, hitters]
  # `count` random splits of each dataset. A table over `max_cells` (null keeps every row) trains on a
  # random sample of that many, but at least `min_rows` rows, for all methods alike. Its leaf size shrinks
  # in proportion. Test rows are sampled only for a policy.
  splits: {count: 2, max_cells: null, min_rows: 1000}
  # The trees in each reward forest, the folds of its cross-fitting, and whether a dose counts as its
  # nearest candidate or as a number.
  rewards: {n_trees: 100, n_folds: 3, nearest_dose: true}
  runs:
    depths: {classification: [2, 4, 7], policy: [2, 5], survival: [2, 4, 7], regression: [2, 4, 7]}
    starts: 100  # the random starting trees of the methods `local` and `thesis`
    start_cells: null  # past this many cells, the starts fall in proportion; null keeps them all
    min_starts: 10  # but no lower than this
    anneal_effort: 0.05  # that of the method `anneal`; the library's default is 1
    shown:  # the tree figures show these datasets' first split, so each must be among those run
      classification: breast_cancer_diagnostic
      policy: auto_mpg
      survival: unemployment
      regression: concrete
    # The side experiments: other settings of the published annealer, and equal time. Each takes up to
    # `datasets` datasets, spread evenly in size up to `max_cells`.
    settings:
      datasets: 3
      max_cells: 5000
      splits: 1
      depth: 4
      schedules: [geometric, logarithmic, linear]
      chain_lengths: [1, 2, 3]
      radii: [3, 4]
    equal_time: {datasets: 4, max_cells: 5000, splits: 1, depth: 4}

full:
  data: {packaged: false, classification: all, policy: all, survival: all, regression: all}
  splits: {count: 5, max_cells: null, min_rows: 1000}
  rewards: {n_trees: 100, n_folds: 3, nearest_dose: false}
  runs:
    depths:
      classification: [2, 3, 4, 5, 6, 7]
      policy: [2, 3, 4, 5]
      survival: [2, 3, 4, 5, 6, 7]
      regression: [2, 3, 4, 5, 6, 7]
    starts: 100
    start_cells: null
    min_starts: 30
    anneal_effort: 0.1
    shown:
      classification: banknote_authentication
      policy: qsar_fish
      survival: unemployment
      regression: concrete
    settings:
      datasets: 61
      max_cells: 30000
      splits: 5
      depth: 4
      schedules: [geometric, logarithmic, linear]
      chain_lengths: [1, 2, 3]
      radii: [3, 4]
    equal_time: {datasets: 40, max_cells: 20000, splits: 2, depth: 4}

# Chapter 6. The thesis's cohorts are private, so these are public stand-ins. To use your own, give
# `cohort` the path of a table (say data/own/sarcoma.csv) and name its columns: see docs/study/cases.md.
case_studies:
  seed: 0
  splits: {quick: 1, full: 5}
  leaf_limits: {quick: [8], full: [8, null]}  # the figures show the first; null is the thesis's design
  sarcoma:  # five-year mortality (6.1) and a survival tree (6.3)
    cohort: rotterdam
    features: [age, meno, size, grade, nodes, pgr, er, hormon, chemo]
    time: dtime
    event: death
    horizon: 1826
    min_samples_leaf: 35
    classification_depth: 5
    survival_depth: 4
  gist:  # matching, a survival forest per treatment and a policy tree (6.2)
    cohort: rotterdam_node_positive
    validation: gbsg  # null if there is no second cohort
    features: [age, meno, size, grade, nodes, pgr, er]
    required_features: [size, grade, nodes]  # prefer trees that split on all of these
    treatment: hormon
    time: rfstime
    event: status
    horizon: 1826
    depths: {quick: [3], full: [2, 3, 4, 5]}
    leaf_shares: {quick: [0.05], full: [0.03, 0.05, 0.1]}

# The talk on optimal sparse trees, in the full pipeline only.
sparse_trees:
  seed: 0
  n_folds: 10
  complexity: 0.005
  max_depth: 4
  fourclass:
    complexity: 0.01
    max_depth: 3
    max_fpr: 0.2
  scaling:
    rows: [100, 300, 1000, 3000, 6907]
    features: [4, 8, 12, 16, 20]
    time_limit: 10

# Real patients with simulated starting doses, and so a known truth: see docs/study/warfarin.md.
warfarin:
  seed: 0
  training_rows: {quick: [3000], full: [500, 3000]}  # of 5,919; the rest are held out
  splits: {quick: 1, full: 1}  # `python -m benchmarks.warfarin` runs 20
  forest_trees: 100
  anneal_effort: 1.0

# What `python -m annealtree.study smoke` lays over the above, in a copy of the checkout.
tiny:
  profile:
    data:
      packaged: true
      classification: [haberman_survival, iris, wine]
      policy: [auto_mpg]
      survival: [unemployment, veterans]
      regression: [auto_mpg, hitters]
    splits: {count: 1}
    rewards: {n_trees: 10, n_folds: 2}
    runs:
      depths: {classification: [2, 7], policy: [2, 3], survival: [2, 7], regression: [2, 3]}
      starts: 5
      anneal_effort: 0.01
      shown: {classification: iris, policy: auto_mpg, survival: unemployment, regression: hitters}
      settings: {datasets: 2, splits: 1, chain_lengths: [1, 2], radii: [3]}
      equal_time: {datasets: 2, splits: 1}
  sparse_trees:
    n_folds: 2
    max_depth: 2
    scaling: {rows: [100, 200], features: [3, 4], time_limit: 1}
  warfarin:
    training_rows: {quick: [2000], full: [2000]}
    forest_trees: 10
    anneal_effort: 0.01
  case_studies:
    starts: 5
    anneal_effort: 0.01
    forest_trees: 10
    splits: {full: 1}
    gist: {depths: {full: [3]}, leaf_shares: {full: [0.05]}}
