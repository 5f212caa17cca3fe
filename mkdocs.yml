site_name: wgfuse
site_description: Run an ordinary Python function on thousands of inputs, as one kernel on any GPU.
site_dir: build/manual

theme:
  name: material
  font: false # Web fonts would come from another host.
  icon:
    logo: material/lightning-bolt
  favicon: images/icon.svg
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - search.highlight
    - toc.follow
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: indigo
      toggle: { icon: material/weather-night, name: Switch to dark mode }
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: indigo
      toggle: { icon: material/weather-sunny, name: Switch to light mode }

extra_css: [style.css]

# The pages keep to the Markdown that a repository's web page also renders.
markdown_extensions:
  - pymdownx.highlight: { pygments_lang_class: true }
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 4 }

# `mkdocs build --strict` turns these warnings into errors.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

plugins:
  - search:
      # Dots and underscores also separate words, so that `minimize` finds `wgfuse.minimize`.
      separator: '[\s\-_,:=()\[\]"`/]+|\.(?!\d)'
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_section_style: list
            extensions: [unpack_typeddict] # Lists each keyword of `minimize`.
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_overloads: false
            show_root_heading: true
            show_source: false
            line_length: 80

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Guides:
      - guides/map.md
      - guides/monte-carlo.md
      - guides/minimize.md
      - guides/debugging.md
      - guides/speed.md
      - guides/devices.md
      - Web pages:
          - guides/browser.md
          - guides/custom-page.md
      - Several devices:
          - guides/islands.md
          - guides/ray.md
      - Worked applications:
          - guides/workloads.md
          - guides/backtest.md
          - guides/tracks.md
      - Neural networks:
          - guides/chat.md
          - guides/api-server.md
          - guides/chat-page.md
          - guides/pytorch.md
      - Benchmark and hub:
          - guides/benchmark.md
          - guides/hub.md
  - Reference:
      - reference/language.md
      - reference/library.md
      - reference/numbers.md
      - Python API:
          - wgfuse: reference/api/wgfuse.md
          - wgfuse.cluster: reference/api/cluster.md
          - wgfuse.workloads: reference/api/workloads.md
          - wgfuse.llm: reference/api/llm.md
          - wgfuse.api: reference/api/api.md
          - wgfuse.torch: reference/api/torch.md
      - reference/cli.md
      - reference/performance.md
      - Optimisers:
          - Methods, results and files: reference/optimisers.md
          - reference/convergence.md
      - Devices and browsers:
          - reference/drivers.md
          - reference/runner.md
      - Worked applications:
          - reference/workloads.md
          - reference/backtest.md
          - reference/price-files.md
          - reference/tracks.md
      - Neural networks:
          - reference/language-models.md
          - reference/model-files.md
          - reference/language-model-performance.md
          - reference/api-server.md
          - reference/pytorch.md
      - Benchmark and hub:
          - reference/benchmark.md
          - reference/hub.md
          - reference/room-protocol.md
  - Internals:
      - Overview: internals/index.md
      - internals/compiler.md
      - internals/teams.md
      - internals/kernel-speed.md
      - internals/runtime.md
      - internals/correctness.md
      - internals/optimisers.md
      - internals/web.md
      - internals/decoder.md
      - internals/tensor-compiler.md
      - internals/glossary.md
