# snakemake --profile profiles/slurm --config host=LABEL threads=N        (see docs/machines.md)
# Copy this folder to add your partition, account or GPUs.
executor: slurm
jobs: 8
latency-wait: 60
slurm-no-account: true
slurm-status-command: squeue  # needs no accounting database
slurm-init-seconds-before-status-checks: 5
seconds-between-status-checks: 5
set-resources:
  look: &timed
    slurm_extra: "'--exclusive'"  # a timed job takes a whole node,
    machine: 1  # and so several may run at once
    runtime: 60  # minutes; a race needs a little more than its share of the budget
    mem_mb: 16000
    # slurm_partition: gpu
    # gpu: 1
  race: *timed
