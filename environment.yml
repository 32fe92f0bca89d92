# conda env create -f environment.yml && conda activate flybots && pip install .
name: flybots
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - pip
  - cxx-compiler
  - cmake
  - ninja
  - eigen
