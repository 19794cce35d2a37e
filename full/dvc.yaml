# The whole thesis, from the same notebooks: `make full`, or `dvc repro full/dvc.yaml`.
stages:
  prepare_data:
    wdir: ..
    cmd: python -m annealtree.study run 01_prepare_data full
    # A source that was skipped may be there now. If nothing changes, no other stage runs.
    always_changed: true
    deps:
      - notebooks/01_prepare_data.ipynb
      - src/annealtree
      - data
    params: [full.data]
    outs:
      - runs/full/data: {cache: false}
      - results/full/datasets.csv: {cache: false}

  estimate_rewards:
    wdir: ..
    cmd: python -m annealtree.study run 02_reward_models full
    deps:
      - notebooks/02_reward_models.ipynb
      - src/annealtree
      - runs/full/data
      - results/full/datasets.csv
    params: [protocol, full.splits, full.rewards]
    outs:
      - runs/full/rewards: {cache: false}
      - results/full/rewards.csv: {cache: false}

  anneal:
    wdir: ..
    cmd: python -m annealtree.study run 03_annealing_runs full
    deps:
      - notebooks/03_annealing_runs.ipynb
      - src/annealtree
      - runs/full/data
      - results/full/datasets.csv
      - runs/full/rewards
    params: [protocol, full.splits, full.runs]
    outs:
      - results/full/classification.csv: {cache: false}
      - results/full/policy.csv: {cache: false}
      - results/full/survival.csv: {cache: false}
      - results/full/regression.csv: {cache: false}
      - results/full/details: {cache: false}
      - results/full/trees: {cache: false}
      - results/full/effort.csv: {cache: false}
      - results/full/untuned.csv: {cache: false}
      - results/full/settings.csv: {cache: false}
      - results/full/equal_time.csv: {cache: false}
      - results/full/timings.csv: {cache: false}
      - results/full/settings_timings.csv: {cache: false}

  draw_figures:
    wdir: ..
    cmd: python -m annealtree.study run 04_figures full
    deps:
      - notebooks/04_figures.ipynb
      - src/annealtree
      - data
      - results/full/datasets.csv
      - results/full/classification.csv
      - results/full/policy.csv
      - results/full/survival.csv
      - results/full/regression.csv
      - results/full/details
      - results/full/trees
      - results/full/effort.csv
      - results/full/untuned.csv
      - results/full/settings.csv
      - results/full/equal_time.csv
      - results/full/timings.csv
      - results/full/settings_timings.csv
    outs:
      - figures/full/figure_3_2.png: {cache: false}
      - figures/full/figure_3_3.png: {cache: false}
      - figures/full/figure_3_4.png: {cache: false}
      - figures/full/figure_3_5.png: {cache: false}
      - figures/full/figure_3_6.png: {cache: false}
      - figures/full/figure_3_7.png: {cache: false}
      - figures/full/figure_4_2.png: {cache: false}
      - figures/full/figure_4_3.png: {cache: false}
      - figures/full/figure_4_4.png: {cache: false}
      - figures/full/figure_4_5.png: {cache: false}
      - figures/full/figure_5_2.png: {cache: false}
      - figures/full/figure_5_3.png: {cache: false}
      - figures/full/figure_5_4.png: {cache: false}
      - figures/full/figure_5_5.png: {cache: false}
      - figures/full/figure_5_6.png: {cache: false}
      - figures/full/figure_5_7.png: {cache: false}
      - figures/full/figure_regression.png: {cache: false}
      - figures/full/figure_anneal_classification.png: {cache: false}
      - figures/full/figure_anneal_policy.png: {cache: false}
      - figures/full/figure_anneal_survival.png: {cache: false}
      - figures/full/figure_anneal_regression.png: {cache: false}
      - figures/full/table_3_1.md: {cache: false}
      - figures/full/table_3_2.md: {cache: false}
      - figures/full/table_3_3.md: {cache: false}
      - figures/full/table_4_1.md: {cache: false}
      - figures/full/table_4_2.md: {cache: false}
      - figures/full/table_5_1.md: {cache: false}
      - figures/full/table_5_2.md: {cache: false}
      - figures/full/table_regression.md: {cache: false}
      - figures/full/table_tuning.md: {cache: false}
      - figures/full/table_settings.md: {cache: false}
      - figures/full/table_equal_time.md: {cache: false}
      - figures/full/table_anneal.md: {cache: false}
      - figures/full/table_effort.md: {cache: false}
      - figures/full/table_verdicts.md: {cache: false}
    metrics:
      - results/full/metrics/classification.json: {cache: false}
      - results/full/metrics/policy.json: {cache: false}
      - results/full/metrics/survival.json: {cache: false}
      - results/full/metrics/regression.json: {cache: false}

  study_cases:
    wdir: ..
    cmd: python -m annealtree.study run 05_case_studies full
    deps:
      - notebooks/05_case_studies.ipynb
      - src/annealtree
      - data
    params: [case_studies]
    outs:
      - results/full/case_studies: {cache: false}
      - figures/full/case_studies: {cache: false}

  prove_sparse_trees:
    wdir: ..
    cmd: python -m annealtree.study run 06_sparse_trees full
    deps:
      - notebooks/06_sparse_trees.ipynb
      - src/annealtree
      - data
    params: [sparse_trees]
    outs:
      - results/full/sparse_trees: {cache: false}
      - figures/full/talk_compas_accuracy.png: {cache: false}
      - figures/full/talk_compas_rule_list.png: {cache: false}
      - figures/full/talk_compas_tree.png: {cache: false}
      - figures/full/talk_fourclass.png: {cache: false}
      - figures/full/talk_scaling.png: {cache: false}
      - figures/full/table_talk_compas.md: {cache: false}
      - figures/full/table_talk_fourclass.md: {cache: false}

  dose_warfarin:
    wdir: ..
    cmd: python -m annealtree.study run 07_warfarin full
    deps:
      - notebooks/07_warfarin.ipynb
      - src/annealtree
      - data
    params: [warfarin]
    outs:
      - results/full/warfarin: {cache: false}
      - figures/full/warfarin: {cache: false}
