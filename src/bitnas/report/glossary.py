"""The page's words, for a reader who has not met them."""

FAMILIES = {"scratch": "trained from scratch", "pretrained": "pretrained"}

# A search asks for these, but rounds them or cuts them to fit. The drawing shows what was built.
DRAWN_FIELDS = {
    "resolution": "the size that the image is resized to",
    "aspect": "whether the image is made square",
    "stem_stride": "how far the first convolution steps",
    "conv_layers": "how many convolutions",
    "kernel_size": "the side of a convolution's window",
    "filters": "patterns that the first convolution looks for",
    "widening": "how the filters multiply after each pooling",
    "filter_multiple": "what the filters are rounded to",
    "pool_layers": "how many poolings",
    "pool_stride": "how much a pooling shrinks the image",
    "dropout_layers": "how many dropouts",
    "dense_layers": "how many dense layers",
    "neurons": "units in a dense layer",
    "depth": "how many of the backbone's levels are kept",
}
FIELDS = DRAWN_FIELDS | {
    "backbone": "the network that was pretrained on other images",
    "levels": "which of the backbone's levels the head reads",
    "pools": "whether the head reads a level's average, or its maximum and spread too",
    "tuning": "which levels go on learning from these images",
    "batch_size": "images in one step of training",
    "learning_rate": "the size of a step",
    "optimiser": "the rule that takes the steps",
    "length": "how long it trains, where 1 is usual for this much data",
    "augmentation": "random changes to the training images",
    "normalisation": "whose brightness is evened out: the dataset's or each image's",
    "residual": "whether a convolution's input is added to its output",
    "head": "how the last maps become one list of numbers",
    "weight_decay": "the pull of weights towards zero",
    "label_smoothing": "the doubt put into each training label",
}

LAYERS = {
    "backbone": "is a level of a pretrained network, frozen as it came or fine-tuned",
    "convolution": "slides small learned patterns over the image",
    "pool": "shrinks the maps, keeping the strongest answers",
    "dropout": "blanks a share of its input, in training only",
    "head": "turns maps into one list of numbers (a tap is one summary of one level)",
    "dense": "mixes all its inputs",
}

WORDS = {
    "Test images": "Set aside before the search, and scored once by the finished model.",
    "Validation, folds": "The other images are cut into parts, called folds. A network trains on "
    "all folds but one and is scored on that one. These validation scores steer the search.",
    "Trial": "One design of network, trained and scored. A cached trial repeats an earlier design "
    "and takes its score. One that starts badly is stopped early.",
    "Bit": "A design is written as a row of 0s and 1s. A few bits spell each of its choices.",
    "Generation": "A batch of trials. After each, the sampler BUMDA makes the bits of the better "
    "designs more likely.",
    "Pretrained, backbone": "A network that has already learned from many other images. Its "
    "levels see ever larger patterns, and a small new head reads them. A frozen level is used as "
    "it came; a fine-tuned one goes on learning from your images.",
    "Ensemble": "Several networks whose answers are averaged, which steadies them.",
    "Parameters, FLOPs": "The numbers that a network learns, which set its file's size; and the "
    "arithmetic that it does for one image.",
    "Latency": "The time to classify one image on one processor thread.",
    "95% interval": "Where the score on many more such images is likely to lie.",
}
