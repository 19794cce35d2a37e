# The whole thesis, from the same notebooks: `make full`, or `dvc repro full/dvc.yaml`.
# The stages write a draft in runs/full/, and the last one puts it in results/full and figures/full.
vars:
  - ../params.yaml:own

stages:
  # Its outputs are links to the files that params.yaml names, so DVC sees those change.
  check_params:
    wdir: ..
    cmd: python -m annealtree.study stage check_params full
    params: [compute, protocol, full, own.shared_datasets, own.rivals, case_studies, warfarin, sparse_trees]
    deps:
      - data
      - src/annealtree
    outs:
      - runs/full/inputs/datasets: {cache: false}
      - runs/full/inputs/rivals: {cache: false}
      - runs/full/inputs/cohorts: {cache: false}

  prepare_data:
    wdir: ..
    cmd: python -m annealtree.study stage prepare_data full
    # A source that was skipped may be there now. If nothing changes, no other stage runs.
    always_changed: true
    params: [protocol, full.data, full.splits, full.runs.shown, own.shared_datasets]
    deps:
      - data
      - runs/full/inputs/datasets
      - notebooks/01_prepare_data.ipynb
      - src/annealtree
    outs:
      - runs/full/data: {cache: false}
      - runs/full/results/datasets.csv: {cache: false}

  estimate_rewards:
    wdir: ..
    cmd: python -m annealtree.study stage estimate_rewards full
    params: [protocol, full.rewards, full.runs.shown]
    deps:
      - runs/full/data
      - runs/full/results/datasets.csv
      - notebooks/02_reward_models.ipynb
      - src/annealtree
    outs:
      - runs/full/rewards: {cache: false}
      - runs/full/results/rewards.csv: {cache: false}

  anneal:
    wdir: ..
    cmd: python -m annealtree.study stage anneal full
    params: [full.runs, own.rivals]
    deps:
      - runs/full/data
      - runs/full/results/datasets.csv
      - runs/full/rewards
      - runs/full/inputs/rivals
      - notebooks/03_annealing_runs.ipynb
      - src/annealtree
    outs:
      - runs/full/results/classification.csv: {cache: false}
      - runs/full/results/policy.csv: {cache: false}
      - runs/full/results/survival.csv: {cache: false}
      - runs/full/results/regression.csv: {cache: false}
      - runs/full/results/details: {cache: false}
      - runs/full/results/trees: {cache: false}
      - runs/full/results/effort.csv: {cache: false}
      - runs/full/results/untuned.csv: {cache: false}
      - runs/full/results/settings.csv: {cache: false}
      - runs/full/results/equal_time.csv: {cache: false}
      - runs/full/results/timings.csv: {cache: false}
      - runs/full/results/settings_timings.csv: {cache: false}
      - runs/full/results/metrics: {cache: false}
      - runs/full/results/plots: {cache: false}

  study_cases:
    wdir: ..
    cmd: python -m annealtree.study stage study_cases full
    params: [case_studies]
    deps:
      - data
      - runs/full/inputs/cohorts
      - notebooks/05_case_studies.ipynb
      - src/annealtree
    outs:
      - runs/full/results/case_studies: {cache: false}

  dose_warfarin:
    wdir: ..
    cmd: python -m annealtree.study stage dose_warfarin full
    params: [warfarin]
    deps:
      - data
      - runs/full/inputs/cohorts
      - notebooks/07_warfarin.ipynb
      - src/annealtree
    outs:
      - runs/full/results/warfarin: {cache: false}

  prove_sparse_trees:
    wdir: ..
    cmd: python -m annealtree.study stage prove_sparse_trees full
    params: [sparse_trees]
    deps:
      - data
      - runs/full/inputs/cohorts
      - notebooks/06_sparse_trees.ipynb
      - src/annealtree
    outs:
      - runs/full/results/sparse_trees: {cache: false}

  # The only stage that touches committed files, and only once all is drawn. Without `persist`,
  # DVC would delete them first.
  draw_figures:
    wdir: ..
    cmd: python -m annealtree.study stage draw_figures full
    params: [sparse_trees]
    deps:
      - data
      - runs/full/results
      - results/benchmarks
      - benchmarks/heldout/unseen.csv
      - notebooks/04_figures.ipynb
      - notebooks/08_our_results.ipynb
      - src/annealtree
    outs:
      - results/full: {cache: false, persist: true}
      - figures/full: {cache: false, persist: true}

  # Exists only if you have private datasets. It declares neither their files nor its outputs,
  # which keeps their checksums out of dvc.lock, and looks for changes itself.
  study_private:
    foreach: ${own.datasets}
    do:
      wdir: ..
      cmd: python -m annealtree.study stage study_private full
      always_changed: true
      deps: [runs/full/results/details]

metrics:
  - ../results/full/metrics/classification.json
  - ../results/full/metrics/policy.json
  - ../results/full/metrics/survival.json
  - ../results/full/metrics/regression.json

plots:
  - ../results/full/plots/classification.csv:
      title: Classification, full profile
      y_label: honest score (lower is better)
      <<: &by_depth
        template: by_method
        x: max_depth
        x_label: maximum depth
        y: honest_score
  - ../results/full/plots/policy.csv:
      title: Policy, full profile
      y_label: gain, in standard deviations of the outcome
      <<: *by_depth
  - ../results/full/plots/survival.csv:
      title: Survival, full profile
      y_label: honest score (lower is better)
      <<: *by_depth
  - ../results/full/plots/regression.csv:
      title: Regression, full profile
      y_label: honest score (lower is better)
      <<: *by_depth
