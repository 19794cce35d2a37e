# The default pipeline: `make`, or `dvc repro`. It needs no network. See docs/study/pipeline.md.
stages:
  prepare_data:
    cmd: python -m annealtree.study run 01_prepare_data quick
    deps:
      - notebooks/01_prepare_data.ipynb
      - src/annealtree
      - data
    params: [quick.data]
    outs:
      - runs/quick/data: {cache: false}
      - results/quick/datasets.csv: {cache: false}

  estimate_rewards:
    cmd: python -m annealtree.study run 02_reward_models quick
    deps:
      - notebooks/02_reward_models.ipynb
      - src/annealtree
      - runs/quick/data
      - results/quick/datasets.csv
    params: [protocol, quick.splits, quick.rewards]
    outs:
      - runs/quick/rewards: {cache: false}
      - results/quick/rewards.csv: {cache: false}

  anneal:
    cmd: python -m annealtree.study run 03_annealing_runs quick
    deps:
      - notebooks/03_annealing_runs.ipynb
      - src/annealtree
      - runs/quick/data
      - results/quick/datasets.csv
      - runs/quick/rewards
    params: [protocol, quick.splits, quick.runs]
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

  draw_figures:
    cmd: python -m annealtree.study run 04_figures quick
    deps:
      - notebooks/04_figures.ipynb
      - src/annealtree
      - data
      - results/quick/datasets.csv
      - results/quick/classification.csv
      - results/quick/policy.csv
      - results/quick/survival.csv
      - results/quick/regression.csv
      - results/quick/details
      - results/quick/trees
      - results/quick/effort.csv
      - results/quick/untuned.csv
      - results/quick/settings.csv
      - results/quick/equal_time.csv
      - results/quick/timings.csv
      - results/quick/settings_timings.csv
    outs:
      - figures/quick/figure_3_2.png: {cache: false}
      - figures/quick/figure_3_3.png: {cache: false}
      - figures/quick/figure_3_4.png: {cache: false}
      - figures/quick/figure_3_5.png: {cache: false}
      - figures/quick/figure_3_6.png: {cache: false}
      - figures/quick/figure_3_7.png: {cache: false}
      - figures/quick/figure_4_2.png: {cache: false}
      - figures/quick/figure_4_3.png: {cache: false}
      - figures/quick/figure_4_4.png: {cache: false}
      - figures/quick/figure_4_5.png: {cache: false}
      - figures/quick/figure_5_2.png: {cache: false}
      - figures/quick/figure_5_3.png: {cache: false}
      - figures/quick/figure_5_4.png: {cache: false}
      - figures/quick/figure_5_5.png: {cache: false}
      - figures/quick/figure_5_6.png: {cache: false}
      - figures/quick/figure_5_7.png: {cache: false}
      - figures/quick/figure_regression.png: {cache: false}
      - figures/quick/figure_anneal_classification.png: {cache: false}
      - figures/quick/figure_anneal_policy.png: {cache: false}
      - figures/quick/figure_anneal_survival.png: {cache: false}
      - figures/quick/figure_anneal_regression.png: {cache: false}
      - figures/quick/table_3_1.md: {cache: false}
      - figures/quick/table_3_2.md: {cache: false}
      - figures/quick/table_3_3.md: {cache: false}
      - figures/quick/table_4_1.md: {cache: false}
      - figures/quick/table_4_2.md: {cache: false}
      - figures/quick/table_5_1.md: {cache: false}
      - figures/quick/table_5_2.md: {cache: false}
      - figures/quick/table_regression.md: {cache: false}
      - figures/quick/table_tuning.md: {cache: false}
      - figures/quick/table_settings.md: {cache: false}
      - figures/quick/table_equal_time.md: {cache: false}
      - figures/quick/table_anneal.md: {cache: false}
      - figures/quick/table_effort.md: {cache: false}
      - figures/quick/table_verdicts.md: {cache: false}
    metrics:
      - results/quick/metrics/classification.json: {cache: false}
      - results/quick/metrics/policy.json: {cache: false}
      - results/quick/metrics/survival.json: {cache: false}
      - results/quick/metrics/regression.json: {cache: false}

  study_cases:
    cmd: python -m annealtree.study run 05_case_studies quick
    deps:
      - notebooks/05_case_studies.ipynb
      - src/annealtree
      - data
    params: [case_studies]
    outs:
      - results/quick/case_studies: {cache: false}
      - figures/quick/case_studies: {cache: false}

  dose_warfarin:
    cmd: python -m annealtree.study run 07_warfarin quick
    deps:
      - notebooks/07_warfarin.ipynb
      - src/annealtree
      - data
    params: [warfarin]
    outs:
      - results/quick/warfarin: {cache: false}
      - figures/quick/warfarin: {cache: false}
