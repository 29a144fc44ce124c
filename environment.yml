# From the root of a checkout: conda env create -f environment.yml
name: workbench
channels:
  - conda-forge
dependencies:
  - python>=3.11
  - anywidget
  - cupy  # Drop this line where there is no CuPy build, as on macOS.
  - graphviz
  - huggingface_hub>=1.13
  - ipywidgets
  - jupyterlab
  - matplotlib-base
  - ml_dtypes
  - numba
  - numpy
  - onnx>=1.21
  - pandas
  - pillow
  - psutil
  - python-graphviz
  - sympy
  - threadpoolctl
  - tokenizers
  - tqdm
  - pip
  - pip:
      - .[ort]
