# `make docs` builds this site. The hooks add the README, the linked source files and the reference.
site_name: ferrokern
site_dir: target/site
strict: true
hooks: [.ci/manual/reference.py, .ci/manual/repository.py]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

# Each page is a file, so the links also work without a server.
use_directory_urls: false

theme:
  name: material
  font: false # The site loads nothing from the network.
  icon:
    logo: material/chip
  features:
    - content.code.copy
    - navigation.footer
    - navigation.indexes
    - navigation.sections
    - navigation.tabs
    - toc.follow
  palette:
    primary: blue grey
    accent: deep orange
extra_css: [reference/style.css]

markdown_extensions:
  - attr_list
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search:
      # Dots and `::` end a word, so that `saxpy` finds `module.saxpy`.
      separator: '[\s\-,:.()\[\]<>=/"`]+'

nav:
  - Home: index.md
  - Tutorial: tutorial/ # A folder stands for its pages, in the order of their names.
  - Guides:
      - Getting started:
          - installing.md
          - coming-from.md
          - limits.md
      - Writing kernels:
          - kernels.md
          - kernel-arrays.md
          - tiles.md
          - products.md
          - tensor-maps.md
          - loading.md
      - Making them right and fast:
          - debugging.md
          - slow-kernels.md
          - tuning.md
      - Using other libraries:
          - exchange.md
          - pytorch.md
          - jax.md
          - dask.md
      - Running models:
          - gpt2.md
          - serving.md
  - Reference:
      - reference/index.md
      - Python:
          - python.md
          - reference/kernels.md
          - reference/arrays.md
          - reference/creation.md
          - reference/elementwise.md
          - reference/reductions.md
          - reference/manipulation.md
          - reference/sorting.md
          - reference/dtypes.md
          - reference/devices.md
          - reference/frameworks.md
      - Rust:
          - rust.md
          - device-library.md
          - reference/crates.md
      - For both languages:
          - devices.md
          - numerics.md
          - performance.md
          - compatibility.md
          - Changelog: source/CHANGELOG.md
  - How it works:
      - how-it-works.md
      - toolchain.md
      - contributing.md
