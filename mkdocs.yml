site_name: Harmonium
strict: true
use_directory_urls: false  # so that the pages open from a folder, with no server
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn

theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]

markdown_extensions:
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: {warn_missing_types: false}
            show_source: false
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_if_no_docstring: true
            merge_init_into_class: true
            separate_signature: true
            filters: ["!^_"]

nav:
  - Quickstart: index.md
  - The models:
      - models.md
      - mathematics.md
      - training.md
      - autofit.md
      - sampling.md
      - fine-tuning.md
  - Larger runs:
      - devices.md
      - gpu.md
      - distributed.md
  - Judging a model:
      - likelihood.md
      - diagnosis.md
      - plots.md
  - How-tos:
      - tables.md
      - genomes.md
      - proteins.md
      - spins.md
      - scikit-learn.md
      - lab.md
  - Reference:
      - api.md
      - command-line.md
      - file-format.md
      - limits.md
      - benchmarks.md
      - architecture.md
