# The pipeline's parameters. docs/pipeline.md explains them, and docs/datasets.md the datasets.

# `source` is a URL, a zip or an unpacked folder; null is the publisher's address.
fetch:
  digits: {}
  stenosis_antczak:
    source: null
  stenosis608:
    source: null
  marmot_equations:
    source: null
  marmot_tables:
    source: null
  pneumonia:
    source: null

# `prepare` takes the options of `bitnas inspect`, and `search` the others of `bitnas search`.
datasets:
  digits:
    images: published/digits
    labels: published/digits
    prepare:
      positive: odd
    search:
      trials: 4
      epochs: 8
      seed: 0
  stenosis_antczak:
    images: published/stenosis_antczak
    labels: published/stenosis_antczak/labels.csv
    prepare:
      positive: positive
    search:
      time: 3m
      seed: 0
  stenosis608:
    images: published/stenosis608
    labels: published/stenosis608/labels.csv
    prepare:
      positive: positive
    search:
      time: 5m
      seed: 0
  marmot_equations:
    images: published/marmot_equations
    labels: published/marmot_equations/labels.csv
    prepare:
      positive: equation
    search:
      time: 10m
      seed: 0
  marmot_tables:
    images: published/marmot_tables
    labels: published/marmot_tables/labels.csv
    prepare:
      positive: table
    search:
      time: 10m
      seed: 0
  pneumonia:
    images: published/pneumonia
    labels: published/pneumonia/labels.csv
    prepare:
      positive: PNEUMONIA
    search:
      time: 20m
      seed: 0
