# The hooks use the project's own environment: run `make install`, then `.venv/bin/pre-commit install`.
repos:
  - repo: local
    hooks:
      - {id: ruff, name: ruff, language: system, types: [python], entry: .venv/bin/ruff check --fix}
      - {id: format, name: format, language: system, types: [python], entry: .venv/bin/ruff format}
      - {id: mypy, name: mypy, language: system, types: [python], entry: .venv/bin/mypy, pass_filenames: false}
      - {id: imports, name: imports, language: system, types: [python], entry: .venv/bin/lint-imports, pass_filenames: false}
