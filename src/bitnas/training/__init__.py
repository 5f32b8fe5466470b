"""A design, arrays and a budget to weights and predictions; weights to ONNX.

`jobs` and `tasks` import without torch: they are all that a coordinator needs.
"""
