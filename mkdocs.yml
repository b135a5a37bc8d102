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
  - Tutorial: tutorial.md
  - The arena: arena.md
  - Comparing models:
      - Commands: commands.md
      - Tasks: tasks.md
      - Models: models.md
      - Layers from other packages: other-packages.md
      - Today's layers: modern-layers.md
      - Checks: checks.md
      - A fair comparison: fair-comparison.md
      - Runs: runs.md
      - Reports: reports.md
      - Scale: scale.md
  - Tasks and data:
      - Your own data: own-data.md
      - Your own predictions: own-predictions.md
      - Language modelling: language-modelling.md
      - Long-range tasks: long-range.md
      - Probe tasks: probes.md
      - Length generalisation: length-generalisation.md
      - GLUE and ImageNet: hosts.md
      - Data: data.md
  - Measurements:
      - Results: results.md
      - Speed: speed.md
  - Reference:
      - Python reference: reference.md
      - Architecture: architecture.md
      - Changelog: changelog.md
