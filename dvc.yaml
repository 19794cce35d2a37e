# The default pipeline: `make`, or `dvc repro`. It needs no network. See docs/study/pipeline.md.
stages:
  # Its outputs are links to the files that params.yaml names, so DVC sees those change.
  check_params:
    cmd: python -m annealtree.study stage check_params quick
    params: [compute, protocol, quick, own.shared_datasets, own.rivals, case_studies, warfarin]
    deps:
      - data
      - src/annealtree
    outs:
      - runs/quick/inputs/datasets: {cache: false}
      - runs/quick/inputs/rivals: {cache: false}
      - runs/quick/inputs/cohorts: {cache: false}

  prepare_data:
    cmd: python -m annealtree.study stage prepare_data quick
    params: [protocol, quick.data, quick.splits, quick.runs.shown, own.shared_datasets]
    deps:
      - data
      - runs/quick/inputs/datasets
      - notebooks/01_prepare_data.ipynb
      - src/annealtree
    outs:
      - runs/quick/data: {cache: false}
      - results/quick/datasets.csv: {cache: false}

  estimate_rewards:
    cmd: python -m annealtree.study stage estimate_rewards quick
    params: [protocol, quick.rewards, quick.runs.shown]
    deps:
      - runs/quick/data
      - results/quick/datasets.csv
      - notebooks/02_reward_models.ipynb
      - src/annealtree
    outs:
      - runs/quick/rewards: {cache: false}
      - results/quick/rewards.csv: {cache: false}

  anneal:
    cmd: python -m annealtree.study stage anneal quick
    params: [quick.runs, own.rivals]
    deps:
      - runs/quick/data
      - results/quick/datasets.csv
      - runs/quick/rewards
      - runs/quick/inputs/rivals
      - notebooks/03_annealing_runs.ipynb
      - src/annealtree
    outs:
      - results/quick/classification.csv: {cache: false}
      - results/quick/policy.csv: {cache: false}
      - results/quick/survival.csv: {cache: false}
      - results/quick/regression.csv: {cache: false}
      - results/quick/details: {cache: false}
      - results/quick/trees: {cache: false}
      - results/quick/effort.csv: {cache: false}
      - results/quick/untuned.csv: {cache: false}
      - results/quick/settings.csv: {cache: false}
      - results/quick/equal_time.csv: {cache: false}
      - results/quick/timings.csv: {cache: false}
      - results/quick/settings_timings.csv: {cache: false}
    # Git ignores these, so DVC keeps each experiment's copy in its own cache.
    metrics:
      - results/quick/metrics/classification.json
      - results/quick/metrics/policy.json
      - results/quick/metrics/survival.json
      - results/quick/metrics/regression.json
    plots:
      - results/quick/plots/classification.csv
      - results/quick/plots/policy.csv
      - results/quick/plots/survival.csv
      - results/quick/plots/regression.csv

  study_cases:
    cmd: python -m annealtree.study stage study_cases quick
    params: [case_studies]
    deps:
      - data
      - runs/quick/inputs/cohorts
      - notebooks/05_case_studies.ipynb
      - src/annealtree
    outs:
      - results/quick/case_studies: {cache: false}

  dose_warfarin:
    cmd: python -m annealtree.study stage dose_warfarin quick
    params: [warfarin]
    deps:
      - data
      - runs/quick/inputs/cohorts
      - notebooks/07_warfarin.ipynb
      - src/annealtree
    outs:
      - results/quick/warfarin: {cache: false}

  draw_figures:
    cmd: python -m annealtree.study stage draw_figures quick
    deps:
      - data
      - results/quick
      - notebooks/04_figures.ipynb
      - src/annealtree
    outs:
      - figures/quick: {cache: false}

  # Exists only if you have private datasets. It declares neither their files nor its outputs,
  # which keeps their checksums out of dvc.lock, and looks for changes itself.
  study_private:
    foreach: ${own.datasets}
    do:
      cmd: python -m annealtree.study stage study_private quick
      always_changed: true
      deps: [results/quick/details]

plots:
  - results/quick/plots/classification.csv:
      title: Classification, quick profile
      y_label: honest score (lower is better)
      <<: &by_depth
        template: by_method
        x: max_depth
        x_label: maximum depth
        y: honest_score
  - results/quick/plots/policy.csv:
      title: Policy, quick profile
      y_label: gain, in standard deviations of the outcome
      <<: *by_depth
  - results/quick/plots/survival.csv:
      title: Survival, quick profile
      y_label: honest score (lower is better)
      <<: *by_depth
  - results/quick/plots/regression.csv:
      title: Regression, quick profile
      y_label: honest score (lower is better)
      <<: *by_depth
