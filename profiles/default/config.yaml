# Snakemake loads this by itself.
scheduler: greedy  # the default solves an integer program between any two jobs
quiet: [host]
rerun-triggers: [mtime, params]  # the log decides what is measured again
# Every file is written whole or not at all, and the log only grows, so a killed run needs no cleaning up.
nolock: true
rerun-incomplete: true
