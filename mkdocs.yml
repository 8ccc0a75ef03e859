# `mkdocs build --strict` writes the manual to site/, and `mkdocs serve` shows it.
site_name: geomkit
site_description: Exact, fast geometry for object detections

nav:
  - Start: index.md
  - Manual:
      - installing.md
      - migrating.md
      - decoding.md
      - detections.md
      - overlap.md
      - suppression.md
      - tiles.md
      - matching.md
      - labels.md
      - writing.md
      - evaluating.md
      - metrics.md
      - command-line.md
      - polygons-and-masks.md
      - masks.md
      - regions.md
      - angles.md
  - About:
      - accuracy.md
      - performance.md
      - architecture.md
      - changelog.md
  # tools/site_pages.py adds the API reference here.

hooks:
  - tools/site_pages.py
watch: [README.md, CHANGELOG.md, src]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # web fonts would be fetched from elsewhere
  icon:
    logo: material/vector-intersection
  features:
    - navigation.sections
    - navigation.footer
    - search.highlight

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search:
      separator: '[\s\-_.,()]+' # so that "iou" finds `box_iou_batch`
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: google
            docstring_section_style: list
            docstring_options:
              warn_missing_types: false
            filters: ["!^_"]
            inherited_members: true
            members_order: source
            group_by_category: false
            merge_init_into_class: true
            separate_signature: true
            show_labels: false
            show_symbol_type_heading: true
            show_bases: false
            show_if_no_docstring: true
            show_attribute_values: false
            line_length: 80
            show_root_heading: true
            show_source: false
            heading_level: 1
