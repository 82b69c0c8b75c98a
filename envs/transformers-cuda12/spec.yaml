conda: [python=3.12, gxx=14]
pypi: [transformers, torch==2.10.0]  # as in envs/torch-cuda12
gpu: {driver: 525, capability: 7.0}
download_gb: 4.3
