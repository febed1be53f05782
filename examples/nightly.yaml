# Retrain every night, and keep the best model under the alias `champion`.
#
#   sweep schedule list examples/nightly.yaml              # the next times
#   sweep schedule trigger examples/nightly.yaml penguins  # run it now
#   sweep schedule run examples/nightly.yaml               # run it at its times
#   sweep schedule history examples/nightly.yaml
timezone: Europe/Berlin
jobs:
  penguins:
    grid: penguins.yaml
    cron: "30 2 * * *"
    timeout: 30m
    retries: 1
    register: penguins
    # notify: https://example.org/hooks/sweeps
