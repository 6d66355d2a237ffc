"""The command's options that it passes on to a sampler."""

RUN_OPTIONS = ("min_ess", "seed", "workers", "max_simulations", "max_time")
OWN_OPTIONS = {
    "smc": ("epsilon", "min_acceptance", "n_particles", "kernel"),
    "mcmc": ("epsilon", "min_acceptance", "n_draws", "n_chains", "covariance"),
    "tempered": ("n_particles", "moves"),
}
ABC_OPTIONS = ("distance", "kernel", *OWN_OPTIONS["mcmc"])
