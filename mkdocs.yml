site_name: Kvist
site_description: LLM agents and plain-language programs on an append-only log
site_dir: build/site
use_directory_urls: false # so that the pages also open from disk
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/
watch: [src]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # the site loads nothing from other hosts
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - navigation.tabs
    - search.highlight
    - toc.follow
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: teal
      toggle: { icon: material/weather-night, name: Switch to dark mode }
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: teal
      toggle: { icon: material/weather-sunny, name: Switch to light mode }
extra_css: [site.css]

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
            docstring_style: google
            docstring_section_style: list
            extensions: ["docs/hooks.py:StructSignatures"]
            filters: ["!^_"]
            inherited_members: false
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_attribute_values: false
            show_bases: false
            show_if_no_docstring: true
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - How-to guides:
      - Build an agent:
          - agents.md
          - models.md
          - tools.md
          - structured-output.md
          - files.md
          - streaming.md
          - ag-ui.md
          - mcp.md
          - multi-agent.md
          - folders.md
      - Stay in control:
          - preview.md
          - approvals.md
          - untrusted.md
          - saved-programs.md
      - Pause and remember:
          - persistence.md
          - crashes.md
          - long-runs.md
          - memory.md
      - Test and debug:
          - testing.md
          - evals.md
          - time-travel.md
          - observability.md
          - monitor.md
      - Run in production:
          - budgets.md
          - tenants.md
          - hooks-and-redaction.md
          - deploying.md
          - postgres.md
          - fleet.md
          - extending.md
  - Concepts:
      - sessions.md
      - compiler.md
      - scripts.md
      - architecture.md
      - glossary.md
  - Coming from:
      - LangGraph: langgraph.md
      - Pydantic AI: pydantic-ai.md
      - Hugin: hugin.md
  - Reference:
      - Python API:
          - Overview: api.md
          - api/sessions.md
          - api/agents.md
          - api/tools.md
          - api/memory.md
          - api/programs.md
          - api/protocols.md
          - api/errors.md
          - api/entries.md
          - api/events.md
          - api/testing.md
          - api/hugin.md
      - commands.md
      - language.md
      - monitor-routes.md
      - local-models.md
      - session-search.md
      - search.md
      - stored-format.md
      - limits.md
  - Figures:
      - benchmarks.md
      - figures/crashes.md
      - figures/previews.md
      - figures/compiler.md
      - figures/scripts.md
      - figures/savings.md
      - figures/fleet.md
      - figures/opening.md
      - figures/session-lists.md
      - figures/session-search.md
      - figures/search.md
      - figures/monitor.md
