"""The debiasing methods. Code outside this package reaches them only through `registry`, `base` and `options`."""
