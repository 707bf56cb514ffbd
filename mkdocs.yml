site_name: earmark
site_description: Learn environmental sounds from your own labelled audio
site_dir: site
theme:
  name: readthedocs
  highlightjs: false # It would be loaded from the internet.

# With no `nav`, every page in docs/ is listed.
validation:
  links:
    # Pages also link to files outside docs/. tests/test_docs.py checks every link.
    not_found: info

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: google
            # The types are in the signatures.
            docstring_options: { warn_missing_types: false }
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
