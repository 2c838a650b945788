channels:
- conda-forge
dependencies:
- python=3.11.7
- pip<=23.2.1
- pip:
  - mlflow==3.18.2
  - numpy==2.4.6
  - pyarrow==26.0.1
  - safetensors==0.8.0
name: mlflow-env
