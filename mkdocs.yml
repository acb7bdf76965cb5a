site_name: axfold
site_dir: build/site
use_directory_urls: false # so that it can be read without a server
theme: { name: readthedocs, highlightjs: false }
hooks: [.ci/mkdocs_hooks.py]
validation: { omitted_files: warn, unrecognized_links: warn, anchors: warn }
not_in_nav: |
  /performance/
  /source/

nav:
  - index.md
  - install.md
  - Guides: [guide-python.md, guide-cpp.md, guide-cuda.md, migrating.md]
  - Reference: [order.md, semantics.md, python.md, api.md, cpp.md, expressions.md, rows.md, products.md,
      frameworks.md, models.md, reducers.md, segments.md, groups.md, scans.md, chunks.md,
      dask.md, xarray.md,
      gpus.md, nvcc.md, command.md, performance.md]
  - Project: [architecture.md, contributing.md, changelog.md]

markdown_extensions:
  - pymdownx.highlight: { noclasses: true }
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            allow_inspection: false # reads the source, so nothing need be compiled
            extensions: [.ci/mkdocs_hooks.py]
            filters: ["!^_"]
            merge_init_into_class: true
            show_bases: false
            show_root_heading: true
            show_source: false
