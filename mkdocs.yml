# `make docs` builds the site. tools/hooks.py adds the README, the changelog and the reference to the pages in docs/.
site_name: seqarena
site_dir: build/site
strict: true
use_directory_urls: false # so that it can be read from a folder, with no server
hooks: [tools/hooks.py]

theme:
  name: readthedocs
  highlightjs: false # it would be loaded from another host
extra_css: [site.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Overview: index.md
  - A new layer:
      - Start: start.md
      - Write a layer: write-a-layer.md
      - Read the scorecard: read-the-scorecard.md
      - Put it in a paper: put-it-in-a-paper.md
  - The papers:
      - The three papers: papers/index.md
      - TCN: papers/tcn.md
      - SGConv: papers/sgconv.md
      - GLUE and ImageNet: papers/hosts.md
      - Neural GPU: papers/neural-gpu.md
  - Your own data:
      - As a task: own-data/tasks.md
      - A corpus: own-data/corpora.md
      - Predictions made elsewhere: own-data/predictions.md
  - Reference:
      - Commands: reference/commands.md
      - Python: reference/python.md
      - The arena: reference/arena.md
      - The contract of a layer: reference/layer-contract.md
      - scan: reference/scan.md
      - Checks: reference/checks.md
      - Models: reference/models.md
      - Tasks: reference/tasks.md
      - Probe tasks: reference/probes.md
      - Language modelling: reference/language-modelling.md
      - Where the loss comes from: reference/loss-breakdown.md
      - Zero-shot suites: reference/zero-shot.md
      - Pretraining and scaling: reference/scaling.md
      - Data sets: reference/data.md
      - A fair comparison: reference/fair-comparison.md
      - Verdicts: reference/verdicts.md
      - Reports: reference/reports.md
      - Runs: reference/runs.md
      - Scale: reference/scale.md
      - Speed: reference/speed.md
      - Architecture: reference/architecture.md
      - Changelog: changelog.md
