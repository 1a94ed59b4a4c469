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
  - Home: index.md
  - Tutorials:
      - tutorials/tables.md
      - tutorials/images.md
      - tutorials/genomes.md
      - tutorials/proteins.md
      - tutorials/spins.md
      - tutorials/lab.md
  - How-tos:
      - how-to/train.md
      - how-to/sample.md
      - how-to/judge.md
      - how-to/fine-tune.md
      - how-to/scikit-learn.md
      - how-to/gpu.md
      - how-to/distributed.md
  - Reference:
      - reference/api.md
      - reference/command-line.md
      - reference/tables.md
      - reference/alignments.md
      - reference/defaults.md
      - reference/diagnosis.md
      - reference/model-files.md
      - reference/limits.md
      - reference/benchmarks.md
  - Explanation:
      - explanation/models.md
      - explanation/equilibrium.md
      - explanation/likelihood.md
      - explanation/architecture.md
