site_name: markovia
site_description: Hidden Markov models that are fast, exact and pleasant to use

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]

exclude_docs: |
  *.py
  __pycache__/

extra_css: [wide.css]
hooks: [docs/formulas.py]

validation:
  anchors: warn
  omitted_files: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: { warnings: false }
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Start:
      - Overview: index.md
      - three-problems.md
      - hmmlearn.md
  - Without code:
      - command-line.md
      - input-files.md
  - Guides:
      - markets.md
      - tagging.md
      - genome.md
      - movement.md
      - classifying.md
      - choices.md
      - copy-number.md
  - Using models:
      - data.md
      - fitting.md
      - untidy-data.md
      - uncertainty.md
      - priors.md
      - bayes.md
      - validation.md
      - forecasting.md
      - plots.md
  - Richer models:
      - covariates.md
      - formulas.md
      - clusters.md
      - alignment.md
      - continuous-time.md
      - semi-markov.md
      - custom-transitions.md
      - arrays.md
  - Emissions:
      - families.md
      - combining-families.md
      - regression.md
      - custom-emissions.md
  - At scale:
      - streaming.md
      - large-data.md
      - gpu.md
      - deployment.md
      - benchmarks.md
  - Related methods:
      - switching.md
      - rbf.md
      - hybrid-control.md
  - Reference:
      - api.md
      - model-format.md
      - engine.md
      - limits.md
      - contributing.md
