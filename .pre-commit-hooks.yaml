# For pre-commit (https://pre-commit.com). `afterimage` must be on the PATH; see docs/conventions.md.
- id: afterimage-check
  name: afterimage check
  description: Checks an Afterimage project, and holds it to its conventions.toml
  entry: afterimage check
  language: system
  pass_filenames: false
  # A commit that only deletes a file can break a rule too.
  always_run: true
