"""The learner of `learn.backend: jax`. docs/jax.md is its manual."""
