conda: [python=3.12, gxx=14]
pypi: [transformers, torch==2.13.0]
gpu: {driver: 580, capability: 7.5}  # CUDA 13
fallback: transformers-cuda12
download_gb: 3.0
