# The bitnas pipeline, run once for each dataset in params.yaml.
#   dvc repro                 every dataset
#   dvc repro promote@NAME    one dataset
stages:
  fetch:
    foreach: ${fetch}
    do:
      desc: Download a published dataset, check it and cut it into labelled images.
      cmd: bitnas stage fetch ${key}
      params:
        - fetch.${key}
      outs:
        - published/${key}

  prepare:
    foreach: ${datasets}
    do:
      desc: Decode, audit and split the images.
      cmd: bitnas stage prepare ${key}
      deps:
        - ${item.images}
        - ${item.labels}
      params:
        - datasets.${key}.prepare
      outs:
        - .bitnas/splits/${key}:  # the record of the test split, for git
            cache: false
            persist: true
      metrics:
        - results/${key}/data.json

  search:
    foreach: ${datasets}
    do:
      desc: Search, train the winner, test it once and register it.
      cmd: bitnas stage search ${key}
      deps:
        - ${item.images}
        - ${item.labels}
        - results/${key}/data.json
      params:
        - datasets.${key}.prepare
        - datasets.${key}.search
      outs:
        - results/${key}/search.json
        - results/${key}/model.onnx  # this search's, which may yet be refused
        - results/${key}/report.html

  evaluate:
    foreach: ${datasets}
    do:
      desc: Score and plot the winner's answers on the test split.
      cmd: bitnas stage evaluate ${key}
      deps:
        - results/${key}/search.json
      metrics:
        - results/${key}/metrics.json
      plots:
        - results/${key}/convergence.json:
            x: trial
            y: best_f1
            title: "${key}: best validation F1 so far"
        - results/${key}/confusion.json:
            template: confusion
            x: predicted
            y: actual
            title: "${key}: test split"
        - results/${key}/roc.json:
            template: simple
            x: false_positive_rate
            y: recall
            title: "${key}: ROC"
        - results/${key}/precision_recall.json:
            template: simple
            x: recall
            y: precision
            title: "${key}: precision and recall"

  promote:
    foreach: ${datasets}
    do:
      desc: Make the new version champion if it earns it. Keeping the old one is no failure.
      cmd: bitnas stage promote ${key}
      deps:
        - results/${key}/search.json
        - results/${key}/model.onnx
        - results/${key}/metrics.json
      outs:
        - results/${key}/champion  # the model to use
        - results/${key}/verdict.txt:
            cache: false
