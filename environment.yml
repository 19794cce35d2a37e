# The conda route. In the repository: conda env create -f environment.yml
# It takes conda-forge's newest versions; requirements.lock has those behind the committed results.
name: annealtree
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - dvc>=3.60
  - filelock>=3.30
  - git
  - ipykernel
  - jupyterlab>=4.2
  - matplotlib-base>=3.8.4
  - numba>=0.62,<0.69
  - numpy>=2.0
  - pandas>=2.2.2
  - papermill>=2.6
  - pooch>=1.8
  - pyarrow>=17
  - scikit-learn>=1.6.1
  - scikit-survival>=0.24
  - scipy>=1.13
  - pip
  - pip:
      # The project itself, and what conda-forge lacks: the packages that hold the datasets.
      - -e .[study]
